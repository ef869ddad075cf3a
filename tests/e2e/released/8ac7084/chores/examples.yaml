description: Run one example of the script reference
triggers: [{watch: pods, namespace: team-a, events: []}]
permissions:
  - resource: [configmaps, events, pods, pods/status, pods/eviction, deployments.apps, deployments.apps/scale]
    verbs: [get, list, create, update, patch, delete]
  - {resource: pods, verbs: [list], cluster: other}
  - {url: "https://example.com/", methods: [GET, POST, DELETE]}
