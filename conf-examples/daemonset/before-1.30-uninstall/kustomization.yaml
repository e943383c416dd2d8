# The uninstall overlay, for Kubernetes before 1.30.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../uninstall
patches:
  - target: { kind: DaemonSet, name: host-local-gc }
    patch: |
      - { op: remove, path: /spec/template/spec/securityContext/appArmorProfile }
      - op: add
        path: /spec/template/metadata/annotations
        value:
          container.apparmor.security.beta.kubernetes.io/install: unconfined
          container.apparmor.security.beta.kubernetes.io/metrics: unconfined
