apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: { kind: DaemonSet, name: host-local-gc }
    patch: |
      - { op: add, path: /spec/template/spec/initContainers/0/args/1, value: k3s }
      # The node's portmap gets this path. On a node with no iptables of its own, k3s's is in the last folder.
      - op: add
        path: /spec/template/spec/containers/0/env
        value:
          - name: PATH
            value: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/var/lib/rancher/k3s/data/current/bin:/var/lib/rancher/k3s/data/current/bin/aux
