description: Give the Pods of a k3k Cluster its limits and node selector, and spread them over nodes
params:
  # The namespaces to govern, as for kubectl -l. Empty: all.
  namespaceSelector: ""
  # required: two servers, or two agents, of one Cluster never share a node. preferred: only if they must.
  antiAffinity: required
triggers:
  - name: servers
    mutate: pods
    operations: [CREATE]
    objectSelector: cluster,role=server
    namespaceSelector: ${params.namespaceSelector}
  - name: agents
    mutate: pods
    operations: [CREATE]
    objectSelector: cluster,type=agent
    namespaceSelector: ${params.namespaceSelector}
permissions:
  - resource: clusters.k3k.io
    verbs: [get]
