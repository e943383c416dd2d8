apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: { kind: DaemonSet, name: host-local-gc }
    patch: |
      - { op: add, path: /spec/template/spec/initContainers/0/args/1, value: k3s }
      - { op: add, path: /spec/template/spec/containers/2/args/1, value: k3s }
