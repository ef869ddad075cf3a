description: Restart the Deployments that use a ConfigMap when its data changes
triggers:
  - watch: configmaps
    labelSelector: restart-on-change=true
    events: [modified]
permissions:
  - resource: deployments.apps
    verbs: [list, patch]
