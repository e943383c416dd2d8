# Finds each node's platform by itself. The overlays beside this folder name it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemonset.yaml
images:
  # The copy in a build's host-local-gc-manifests.tar.gz names the image of that build.
  - name: localhost/host-local-gc
    newTag: 0.2.0
