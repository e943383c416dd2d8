# auto, microk8s, k3s or flannel. With auto, each node finds its own.
platform: auto

# For another network: --as-host-local, --conflist=FILE or --cni-bin-dir=DIR.
installFlags: []

# The plugin's own keys, for every node. For example: { reuse: longest-idle, reclaim: "off" }
settings: {}

# true returns every node to host-local. Wait for the rollout, then run helm uninstall.
uninstall: false

image:
  repository: localhost/host-local-gc
  # Empty means the chart's own version.
  tag: ""
  # The names of Secrets in the release's namespace.
  pullSecrets: []

# Only nodes with these labels get the pod. A node with the label host-local-gc=disabled never does.
nodeSelector: {}

metrics:
  port: 9773
  # false serves the metrics only to the node itself. true serves them on every address, with no authentication.
  serveCluster: false

# These two need the Prometheus Operator. Add the labels that your Prometheus selects by.
podMonitor:
  # This needs metrics.serveCluster.
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
