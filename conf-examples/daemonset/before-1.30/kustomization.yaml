# Kubernetes before 1.30 rejects appArmorProfile, and takes an annotation for each container.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: { kind: DaemonSet, name: host-local-gc }
    patch: |
      - { op: remove, path: /spec/template/spec/securityContext/appArmorProfile }
      - op: add
        path: /spec/template/metadata/annotations
        value:
          container.apparmor.security.beta.kubernetes.io/install: unconfined
          container.apparmor.security.beta.kubernetes.io/sweep: unconfined
          container.apparmor.security.beta.kubernetes.io/metrics: unconfined
          container.apparmor.security.beta.kubernetes.io/mend: unconfined
