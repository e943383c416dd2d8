# Serves the metrics on every address of each node, so any pod can read them. Build on the overlay that you use.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
commonAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "9773"
patches:
  - target: { kind: DaemonSet, name: host-local-gc }
    patch: |
      - { op: test, path: /spec/template/spec/containers/1/args/3, value: --listen }
      - { op: replace, path: /spec/template/spec/containers/1/args/4, value: ":9773" }
