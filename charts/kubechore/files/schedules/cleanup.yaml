description: Remove old, unprotected Shoots that KEB doesn't know or has marked for deletion
dryRun: true
params:
  gardenCluster: "" # A cluster from the daemon's config. Empty: this one.
  shootNamespace: garden-kyma-dev
  runtimeNamespace: kcp-system
  kebUrl: "" # Required.
  provisionerUrl: "" # Its GraphQL endpoint. Empty: there is no provisioner.
  minAge: 24h
  maxDeletes: 20 # With more candidates than this, nothing is deleted.
  # Credentials from the daemon's config. Empty: none.
  kebCredential: ""
  kebBrokerCredential: ""
  provisionerCredential: ""
triggers:
  - cron: "0 0 * * *"
permissions:
  - resource: shoots.core.gardener.cloud
    cluster: ${params.gardenCluster}
    verbs: [get, list, patch, delete]
    namespaces: ["${params.shootNamespace}"]
  - resource: runtimes.infrastructuremanager.kyma-project.io
    verbs: [get, list, delete]
    namespaces: ["${params.runtimeNamespace}"]
  - url: ${params.kebUrl}/runtimes
    methods: [GET]
    credential: ${params.kebCredential}
  - url: ${params.kebUrl}/oauth/v2/service_instances
    methods: [DELETE]
    credential: ${params.kebBrokerCredential}
  - url: ${params.provisionerUrl}
    methods: [POST]
    credential: ${params.provisionerCredential}
# A Shoot takes up to four writes, two of them deletes, so this allows for a maxDeletes of 250.
limits: {timeout: 10m, memory: 64Mi, writes: 1000, deletes: 500}
