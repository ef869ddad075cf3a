# Bundled chores and your own, by name. Each takes:
#   enabled           whether it is installed; true if left out
#   source            the text of its script, for a chore of your own
#   extraPermissions  grants besides those in its chore file
#   any key of a chore file: `params` and `limits` are merged with the bundled file's, the others replace them
#
#   stamp:
#     source: print(`saw ${event.name}`)
#     triggers: [{watch: configmaps, namespace: team-a}]
chores:
  heartbeat:
    # Its param `namespace` is the release's unless you set it.
    enabled: true
  billing:
    enabled: false
  cleanup:
    # It only plans until you set `dryRun: false`.
    enabled: false
  clusterset:
    enabled: false
  clusterset-bootstrap:
    enabled: false
  clusterset-pods:
    enabled: false
  heartbeat-check:
    enabled: false
  migrate:
    # It only plans until you set `dryRun: false`. Turning it on installs the GardenerClusterKubeconfig CRD.
    enabled: false
  ttl:
    enabled: false

# More scripts by file name, such as `lib.rhai` for `import "lib"`. One named like a bundled script or library
# replaces it.
# A `NAME.test.yaml` here is run when an edit of the chore NAME is rehearsed.
scripts: {}

# The daemon's config: clusters, credentials, egress, caFiles, maxLimits, maxBudget, journal, notify and adhoc.
# A change restarts the Pods.
config: {}

# The namespaces of tenants, in which the daemon gets its rights from this chart. They must exist, and each also needs
# the label of `config.tenants`.
tenantNamespaces: []

# Secrets in the release's namespace that the config refers to, as `secrets/NAME/KEY`. Scripts can't read them.
secrets: []

# Every run of every chore only plans, on one replica.
dryRun: false
# Watch runs at a time.
workers: 8
# The memory that all runs together may hold. Empty: one and a half times `config.maxLimits.memory`, so 384Mi,
# adjusted to `resources.limits.memory` if you set that.
runMemory: ""
# text or json.
logFormat: json
# More arguments for `kubechore serve`.
extraArgs: []
# More environment variables, such as HTTPS_PROXY.
extraEnv: []

image:
  # A released chart names the released image. From a checkout, build the Dockerfile and name your copy.
  repository: kubechore
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

rbac:
  # false: bind the ServiceAccount kubechore yourself, for example to what `kubechore rbac` prints.
  create: true
  # Grants as in a chore file, for chores that you keep in ConfigMaps of your own. `kubechore manifests` brings its own.
  extraPermissions: []

serviceAccount:
  annotations: {}

auth:
  # Accept Kubernetes tokens on the API, and ship the ClusterRoles viewer, runner, evaluator, pauser, approver
  # and tunnel.
  kubernetes: true
  # If given, a token must be meant for one of these.
  audiences: []
  # A Secret whose key `token` is a bearer token with every right on the API.
  tokenSecret: ""

tls:
  # A kubernetes.io/tls Secret for the HTTP API. Empty: plain HTTP.
  secret: ""
  # The Secret has a ca.crt, which replicas then trust when they forward to the leader.
  hasCa: false

webhook:
  # The webhook is on when a chore here has a validate, mutate or convert trigger. true: also when none has,
  # for chores that come from `kubechore manifests`.
  always: false
  # Where the API server reaches the webhook, if not through the Service.
  url: ""
  # A kubernetes.io/tls Secret for kubechore.NAMESPACE.svc, as from cert-manager. Empty: the daemon makes its own.
  certSecret: ""

hooks:
  # When a chore here has a hook trigger, the Service's port 8081 serves hooks alone, for an Ingress.
  # true: also when none has.
  always: false

replicas: 2
# On a cluster with IPv6 alone: "[::]".
listenAddress: 0.0.0.0

resources:
  requests:
    cpu: 20m
    memory: 64Mi
  # Unless you set `memory` here, it is twice `runMemory`, plus 256Mi.
  limits: {}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: spread over nodes and zones where that is possible.
topologySpreadConstraints: []

# On OpenShift these two IDs are left out, so that it can assign its own. With `helm template`, give
# `--api-versions security.openshift.io/v1`, or set both to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

podDisruptionBudget:
  # It exists only with more than one replica, so that it never blocks a drain.
  enabled: true

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach the HTTP API and the metrics, besides the replicas themselves.
  apiFrom: []
  # Peers that may reach the webhook. Empty: all, since no selector matches an API server.
  webhookFrom: []
  # Peers that may reach the hooks on port 8081. Empty: all.
  hooksFrom: []
  # NetworkPolicy egress rules. Empty: no limit. If you give any, include DNS and the API server.
  egress: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # How Prometheus checks the certificate, if `tls.secret` is set.
  tlsConfig: {}

alerts:
  enabled: false
  labels: {}
