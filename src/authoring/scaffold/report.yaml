description: Report Pods that stay Pending
params:
  namespace: default
  patience: 10m
@TRIGGERS@
# Anything that is not listed here is denied.
permissions:
  - resource: pods
    verbs: [list]
    namespaces: ["${params.namespace}"]
