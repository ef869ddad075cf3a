description: Give k3k Clusters the defaults of their namespace's ClusterSet, and hold them to its caps
params:
  # The namespaces to govern, as for kubectl -l. Empty: all.
  namespaceSelector: ""
  # How long an admitted Cluster holds its room if it is never stored. The API server gives up on a
  # write after 34s; the rest allows for clocks that differ between replicas.
  reservationTtl: 45s
triggers:
  - name: defaults
    mutate: clusters.v1alpha1.k3k.io
    operations: [CREATE]
    namespaceSelector: ${params.namespaceSelector}
  - name: quota
    validate: clusters.v1alpha1.k3k.io
    timeout: 10s
    namespaceSelector: ${params.namespaceSelector}
  - name: sets
    validate: clustersets.v1alpha1.k3k.io
    timeout: 10s
    namespaceSelector: ${params.namespaceSelector}
  # These two refuse nothing. They free an object's room before its deletion returns.
  - name: cluster-deletion
    validate: clusters.v1alpha1.k3k.io
    operations: [DELETE]
    failurePolicy: Ignore
    namespaceSelector: ${params.namespaceSelector}
  - name: set-deletion
    validate: clustersets.v1alpha1.k3k.io
    operations: [DELETE]
    failurePolicy: Ignore
    namespaceSelector: ${params.namespaceSelector}
  - name: cluster-changes
    watch: clusters.k3k.io
  - name: set-changes
    watch: clustersets.k3k.io
    ownWrites: true
    resync: 10m
permissions:
  - resource: clusters.k3k.io
    verbs: [list]
  - resource: clustersets.k3k.io
    verbs: [get, list]
  - resource: clustersets.k3k.io/status
    verbs: [update]
  - resource: nodes # A Cluster in shared mode has an agent on each node that it selects.
    verbs: [list]
