name: Bug report
description: A pod does not start, an address leaks, or two pods have one address.
body:
  - type: textarea
    id: what-happened
    attributes:
      label: What happened?
      description: Give the error from `kubectl describe pod`, and what happened to the node before it.
    validations:
      required: true
  - type: textarea
    id: expected
    attributes:
      label: What did you expect?
      description: If a lease has the wrong verdict, name its address and the verdict that it should have.
  - type: input
    id: platform
    attributes:
      label: Platform and version
      placeholder: microk8s 1.33, on a Raspberry Pi 4
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: The node's report
      description: >-
        While the fault lasts, run `sudo host-local-gc report > report.json` on the node, and drag that file here. It holds
        pod names, addresses and paths. It holds no token, no password, and no process's environment or arguments.
    validations:
      required: true
