description: Mark a Shoot's health as unknown while the heartbeat of one of its extensions is stale
params:
  gardenCluster: "" # A cluster from the daemon's config. Empty: this one.
  shootNamespace: garden-kyma-dev
  seedName: "" # Required: the Seed that this cluster is.
  threshold: 5m
  leaseName: gardener-extensions-heartbeat
  extensionResources:
    - backupentries.extensions.gardener.cloud
    - containerruntimes.extensions.gardener.cloud
    - controlplanes.extensions.gardener.cloud
    - extensions.extensions.gardener.cloud
    - infrastructures.extensions.gardener.cloud
    - networks.extensions.gardener.cloud
    - operatingsystemconfigs.extensions.gardener.cloud
    - workers.extensions.gardener.cloud
triggers:
  - cron: "* * * * *"
permissions:
  - resource: shoots.core.gardener.cloud
    cluster: ${params.gardenCluster}
    verbs: [get, list]
    namespaces: ["${params.shootNamespace}"]
  - resource: shoots.core.gardener.cloud/status
    cluster: ${params.gardenCluster}
    verbs: [update]
    namespaces: ["${params.shootNamespace}"]
  - resource: controllerregistrations.core.gardener.cloud
    cluster: ${params.gardenCluster}
    verbs: [list]
  - resource: controllerinstallations.core.gardener.cloud
    cluster: ${params.gardenCluster}
    verbs: [list]
  - resource: ${params.extensionResources}
    verbs: [list]
  - resource: leases.coordination.k8s.io
    verbs: [get]
    names: ["${params.leaseName}"]
limits: {timeout: 5m, memory: 64Mi, writes: 5000, deletes: 0}
