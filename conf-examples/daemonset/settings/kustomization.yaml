# An example of settings for every node. Build on the overlay that you use, and give each key a line.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: { kind: DaemonSet, name: host-local-gc }
    patch: |
      - { op: add, path: /spec/template/spec/initContainers/0/args/-, value: --set=gracePeriod=600 }
      - { op: add, path: /spec/template/spec/initContainers/0/args/-, value: '--set=reuse="longest-idle"' }
