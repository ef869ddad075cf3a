clusters:
  other: {kubeconfig: other.kubeconfig, context: other}
credentials:
  static: {for: "https://a.invalid/", bearerFile: token}
  renewed:
    for: https://b.invalid/
    oauth2: {tokenUrl: "https://b.invalid/token", clientId: kubechore, clientSecretFile: token, scopes: [read]}
egress: ["https://a.invalid/", "https://example.com/", "https://chat.example.com/", "https://inventory.example.com/"]
caFiles: [ca.pem]
maxLimits: {timeout: 20m, memory: 512Mi, writes: 50000, deletes: 5000}
adhoc:
  permissions: [{resource: pods, verbs: [get, list]}]
  limits: {timeout: 10s, memory: 32Mi, writes: 1, deletes: 0}
