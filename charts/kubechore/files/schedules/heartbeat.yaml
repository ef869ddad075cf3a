description: Renew the heartbeat Lease
params:
  namespace: default # For a Gardener extension: extension-NAME, after its ControllerInstallation.
  leaseName: gardener-extensions-heartbeat
  holder: kubechore
  intervalSeconds: 30
triggers:
  - startup: true
  - cron: "@every ${params.intervalSeconds}s"
    catchUpWithin: 0s # The startup run has just renewed it.
permissions:
  - resource: leases.coordination.k8s.io
    verbs: [create, patch]
    namespaces: ["${params.namespace}"]
    names: ["${params.leaseName}"]
limits: {timeout: 20s, memory: 16Mi, writes: 1, deletes: 0}
