description: Run a Deployment, a Service and a ConfigMap for each Website
triggers:
  - watch: websites.v1.example.com
    events: [added, modified]
    owns: [configmaps, deployments.apps, services]
permissions:
  - resource: [configmaps, deployments.apps, services]
    verbs: [create, patch, delete]
  - resource: websites.example.com/status
    verbs: [patch]
