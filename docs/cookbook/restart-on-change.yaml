description: Restart the workloads that use a ConfigMap when its data changes
params:
  sources: [configmaps] # Add secrets to follow those too.
  workloads: [deployments.apps, statefulsets.apps, daemonsets.apps]
triggers:
  - watch: ${params.sources}
    labelSelector: restart-on-change=true
    events: [modified]
permissions:
  - resource: ${params.workloads}
    verbs: [list, patch]
limits: {writes: 10000, timeout: 10m}
