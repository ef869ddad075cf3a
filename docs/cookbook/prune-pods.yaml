description: Delete failed and evicted Pods once nobody needs their logs
params: {keepFor: 3d, atMost: 100}
triggers:
  - cron: "@hourly"
permissions:
  - resource: pods
    verbs: [list, delete]
limits: {deletes: "${params.atMost}", timeout: 10m}
