# Finds each node's platform by itself. The overlays beside this folder name it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemonset.yaml
images:
  # Add newName here for an image that you have pushed to a registry.
  - name: localhost/host-local-gc
    newTag: 0.2.0
