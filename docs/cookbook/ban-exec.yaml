description: Refuse kubectl exec, attach, cp and debug in production, but for those on call
params: {namespaceSelector: env=production, allowedGroups: [on-call]}
triggers:
  - {validate: pods/exec, namespaceSelector: "${params.namespaceSelector}"}
  - {validate: pods/attach, namespaceSelector: "${params.namespaceSelector}"}
  - {validate: pods/ephemeralcontainers, operations: [UPDATE], namespaceSelector: "${params.namespaceSelector}"}
