# Scrapes the DaemonSet of ../daemonset/cluster-metrics.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: host-local-gc
spec:
  namespaceSelector:
    matchNames: [kube-system]
  selector:
    matchLabels:
      app.kubernetes.io/name: host-local-gc
  podMetricsEndpoints:
    - port: metrics
      interval: 60s
      scrapeTimeout: 50s
      relabelings:
        # So that the alerts and the dashboard name the node.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
