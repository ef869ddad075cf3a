description: Delete objects whose TTL annotation has run out, after a warning Event
params:
  resources: [configmaps, deployments.apps, jobs.batch, pods, services]
  annotation: kubechore.dev/ttl # A duration from the object's creation, such as 12h, or an RFC 3339 time.
  warnBefore: 1h
  namespaces: [] # Empty: look in all.
  skipNamespaces: [kube-node-lease, kube-public, kube-system]
triggers:
  - cron: "* * * * *"
permissions:
  - resource: ${params.resources}
    verbs: [list, delete]
  - resource: events
    verbs: [create]
limits: {timeout: 5m, memory: 64Mi, writes: 500, deletes: 500}
