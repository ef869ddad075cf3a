description: Make each k3k Cluster the owner of its bootstrap Secret
triggers:
  - watch: clusters.k3k.io
    events: [added, modified]
    metadataOnly: true
    resync: 10m
permissions:
  - resource: secrets
    names: ["*-bootstrap"]
    verbs: [get, patch]
