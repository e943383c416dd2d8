# `npm run release` adds the version, the schema of the values, and the manifests of conf-examples as files/.
apiVersion: v2
name: host-local-gc
description: Replaces the CNI plugin host-local on every node, and takes back leaked pod addresses
type: application
