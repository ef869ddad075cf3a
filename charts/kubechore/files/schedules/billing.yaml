description: Keep a ledger of billable Runtimes, and tell a sink of each start and stop
params:
  namespace: kcp-system
  sinkUrl: "" # Empty: keep the ledger only.
  sinkCredential: "" # A credential from the daemon's config. Empty: none.
  skipGlobalAccounts: []
  retention: 90d # How long a closed entry stays in the ledger.
  sweepInterval: 30s
triggers:
  - watch: runtimes.infrastructuremanager.kyma-project.io
    namespace: ${params.namespace}
    coalesce: false # Merging events could hide a brief Ready.
  - startup: true
  - name: sweep
    cron: "@every ${params.sweepInterval}"
    catchUpWithin: 0s # The startup run has just swept.
permissions:
  # The watch brings the right to read Runtimes. Nothing in the cluster is written but the ledger.
  - url: ${params.sinkUrl}
    methods: [POST]
    credential: ${params.sinkCredential}
limits: {timeout: 10m, memory: 128Mi, writes: 25000, deletes: 0}
