description: Give each team's namespace its quota, network policy and role binding
params: {cpu: "8", memory: 16Gi, pods: "50", role: edit}
triggers:
  - watch: namespaces
    labelSelector: example.com/team
    events: [added, modified]
    owns: &parts [resourcequotas, networkpolicies.networking.k8s.io, rolebindings.rbac.authorization.k8s.io]
permissions:
  - resource: *parts
    verbs: [create, patch, delete]
