# docs/cluster.md says why each privilege is needed.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: host-local-gc
  namespace: kube-system
  labels:
    app.kubernetes.io/name: host-local-gc
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: host-local-gc
  template:
    metadata:
      labels:
        app.kubernetes.io/name: host-local-gc
    spec:
      # The pod needs no address, so it starts on a node whose range is full.
      hostNetwork: true
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      # The label host-local-gc=disabled keeps the pod off a node.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - { key: host-local-gc, operator: NotIn, values: [disabled] }
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 0
        seccompProfile:
          type: RuntimeDefault
        # The runtime's profile hides the node's processes. Before Kubernetes 1.30, use the before-1.30 overlay.
        appArmorProfile:
          type: Unconfined
        seLinuxOptions:
          type: spc_t
      initContainers:
        - name: install
          image: localhost/host-local-gc
          args: [install, --root, /host, --replace-settings]
          resources:
            requests: { cpu: 10m, memory: 64Mi }
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
          volumeMounts:
            - { name: host, mountPath: /host, mountPropagation: HostToContainer }
      containers:
        - name: sweep
          image: localhost/host-local-gc
          args: [sweep, --root, /host, --every, "300"]
          resources:
            requests: { cpu: 10m, memory: 48Mi }
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [DAC_OVERRIDE, NET_ADMIN, NET_RAW, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
          volumeMounts:
            - { name: host, mountPath: /host, mountPropagation: HostToContainer }
        - name: metrics
          image: localhost/host-local-gc
          # The cluster-metrics overlay serves every address.
          args: [metrics, --root, /host, --listen, "127.0.0.1:9773"]
          ports:
            - { name: metrics, containerPort: 9773 }
          readinessProbe:
            httpGet: { host: 127.0.0.1, path: /readyz, port: metrics }
            timeoutSeconds: 10
          resources:
            requests: { cpu: 10m, memory: 48Mi }
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [DAC_READ_SEARCH, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
          volumeMounts:
            - { name: host, mountPath: /host, mountPropagation: HostToContainer, readOnly: true }
        - name: mend
          image: localhost/host-local-gc
          # Give it the same platform and flags as install, but no --set. The node keeps the settings.
          args: [mend, --root, /host, --every, "30"]
          resources:
            requests: { cpu: 10m, memory: 48Mi }
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, SYS_ADMIN, SYS_CHROOT, SYS_PTRACE]
          volumeMounts:
            - { name: host, mountPath: /host, mountPropagation: HostToContainer }
      volumes:
        - name: host
          hostPath: { path: /, type: Directory }
