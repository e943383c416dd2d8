# Takes the plugin off every node. Apply it, wait for the rollout, then delete it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  # The metrics container stays, because a DaemonSet's pod has to keep running.
  - target: { kind: DaemonSet, name: host-local-gc }
    patch: |
      - { op: replace, path: /spec/template/spec/initContainers/0/args, value: [uninstall, --root, /host] }
      - { op: replace, path: /spec/template/spec/containers/1/readinessProbe/httpGet/path, value: /healthz }
      - { op: remove, path: /spec/template/spec/containers/2 }
      - { op: remove, path: /spec/template/spec/containers/0 }
