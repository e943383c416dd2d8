apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - ../daemonset/cluster-metrics
  - podmonitor.yaml
  - prometheusrule.yaml
labels:
  # Add the labels that your Prometheus selects by. kube-prometheus-stack wants `release: ITS-HELM-RELEASE`.
  - pairs:
      app.kubernetes.io/name: host-local-gc
