description: Use the cluster, state, HTTP, the log and the metrics once each
params: {namespace: $NS, sink: ""}
triggers:
  - cron: "@every 438000h"
  - {watch: secrets, namespace: "${params.namespace}", events: []}
permissions:
  - {resource: configmaps, verbs: [get, create, patch], namespaces: ["${params.namespace}"], names: [notes]}
  - {url: "${params.sink}", methods: [GET, POST]}
