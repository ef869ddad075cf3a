# The daemon's config, which is read at start. It gives ad-hoc scripts their rights.
adhoc:
  permissions:
    - resource: [configmaps, events, namespaces, pods, deployments.apps, leases.coordination.k8s.io]
      verbs: [get, list]
    - resource: [shoots.core.gardener.cloud, runtimes.infrastructuremanager.kyma-project.io, clusters.k3k.io, clustersets.k3k.io]
      verbs: [get, list]
    - resource: [configmaps, pods]
      verbs: [create, update, patch, delete]
      namespaces: [playground]
    # For the examples of the script reference.
    - resource: [configmaps, events, secrets, pods, pods/status, pods/log, pods/eviction, deployments.apps/scale]
      verbs: [get, create, update, patch, delete]
      namespaces: [team-a]
    - url: https://example.com/
      methods: [GET, POST, DELETE]
