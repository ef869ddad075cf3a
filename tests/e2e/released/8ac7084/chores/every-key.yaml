description: Set every key of a chore file
script: echo.rhai
suspend: no
dryRun: false
stateName: shared
params: {namespaces: [default], minutes: 5, writes: 10}
triggers:
  - {cron: "@every ${params.minutes}m", name: tick, timeZone: Europe/Berlin, catchUpWithin: 1.5h, retries: 2}
  - {startup: true, name: start, retries: 1}
  - watch: configmaps
    name: maps
    cluster: other
    namespace: default
    labelSelector: app=web
    fieldSelector: metadata.name=a
    events: [added, modified, deleted, unmatched, resync, finalize]
    resync: 7d
    coalesce: false
    ownWrites: true
    metadataOnly: true
    finalizer: true
  - validate: pods
    name: gate
    operations: [CREATE, UPDATE, DELETE]
    failurePolicy: Fail
    timeout: 10s
    namespaceSelector: "!exempt"
    objectSelector: app=web
    includeSystem: true
  - mutate: deployments.v1.apps
    name: adjust
    operations: create
    failurePolicy: Ignore
    timeout: 1s
    namespaceSelector: "!exempt"
    objectSelector: app in (web, db)
    includeSystem: false
permissions:
  - resource: configmaps
    verbs: [get, list, watch, create, update, patch, delete]
    namespaces: ${params.namespaces}
    names: ["a*"]
    cluster: other
  - {resource: widgets.example.com, verbs: list}
  - {url: "https://a.invalid/", methods: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS], credential: static}
limits: {timeout: 1m30s, memory: 32Mi, writes: "${params.writes}", deletes: 1}
