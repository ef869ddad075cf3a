# Sets every value. Each text that starts with `kept-` must reach the manifests.
chores:
  heartbeat: {enabled: true, params: {namespace: kept-heartbeat}}
  billing: {enabled: true, params: {namespace: kept-billing}}
  cleanup: {enabled: true}
  clusterset: {enabled: true}
  clusterset-bootstrap: {enabled: true}
  clusterset-pods: {enabled: true}
  heartbeat-check: {enabled: true}
  migrate: {enabled: true}
  ttl: {enabled: true, script: kept-script.rhai}
  own:
    enabled: true
    source: print("kept-source")
    description: kept-description
    suspend: true
    dryRun: true
    stateName: kept-state-name
    params: {word: kept-param}
    triggers: [{watch: configmaps, namespace: kept-trigger, finalizer: true}]
    permissions: [{resource: pods, verbs: [get], namespaces: [kept-permission]}]
    extraPermissions: [{resource: pods, verbs: [get], namespaces: [kept-extra-permission]}]
    limits: {timeout: 1m, memory: 32Mi, writes: 5, deletes: 0}
scripts: {kept-script.rhai: print("kept-script-text")}
config:
  clusters: {kept-cluster: {kubeconfig: secrets/garden/kubeconfig}}
  credentials: {kept-credential: {for: "https://a.invalid/", bearerFile: secrets/garden/token}}
  egress: ["https://kept-egress.invalid/"]
  caFiles: [secrets/garden/kept-ca-file]
  maxLimits: {timeout: 20m, memory: 512Mi, writes: 50000, deletes: 5000}
  adhoc:
    permissions: [{resource: pods, verbs: [list], namespaces: [kept-adhoc]}]
    limits: {timeout: 10s, memory: 33554432, writes: 1, deletes: 0}
secrets: [garden, kept-secret]
dryRun: false
workers: 3
logFormat: text
extraArgs: [--protect-config-map=kept-argument]
extraEnv: [{name: NO_PROXY, value: kept-variable}]
image: {repository: kept-repository, tag: kept-tag, pullPolicy: Never, pullSecrets: [{name: kept-pull-secret}]}
rbac:
  create: true
  extraPermissions: [{resource: pods, verbs: [get], namespaces: [kept-rbac]}]
serviceAccount: {annotations: {note: kept-account-annotation}}
auth: {kubernetes: true, audiences: [kept-audience], tokenSecret: kept-token-secret}
tls: {secret: kept-tls-secret, hasCa: true}
webhook: {always: true, url: "https://kept-webhook.invalid", certSecret: kept-cert-secret}
replicas: 5
listenAddress: "[::]"
resources: {requests: {example.com/kept-request: 1}, limits: {example.com/kept-limit: 1}}
podAnnotations: {note: kept-pod-annotation}
podLabels: {note: kept-pod-label}
priorityClassName: kept-priority
nodeSelector: {pool: kept-node}
tolerations: [{key: kept-toleration, operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kept-affinity, labelSelector: {}}]
topologySpreadConstraints: [{topologyKey: kept-spread, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]
podSecurityContext: {seLinuxOptions: {type: kept-security}}
podDisruptionBudget: {enabled: true}
networkPolicy:
  enabled: true
  apiFrom: [{podSelector: {matchLabels: {app: kept-api-peer}}}]
  webhookFrom: [{podSelector: {matchLabels: {app: kept-webhook-peer}}}]
  egress: [{to: [{podSelector: {matchLabels: {app: kept-outbound-peer}}}]}]
serviceMonitor: {enabled: true, labels: {note: kept-monitor-label}, interval: 47s, tlsConfig: {serverName: kept-server}}
alerts: {enabled: true, labels: {note: kept-alert-label}}
global: {ignored: true}
