version: 1
anchors:
  map: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default, labels: {app: web}}}
defaults:
  chore: every-key
  time: 2026-03-02T09:30:00Z
  params: {minutes: 10}
  dryRun: false
  resources: [{name: widgets.v1.example.com, kind: Widget, namespaced: false, status: false}]
  objects: [{kind: Pod, metadata: {name: web, labels: {app: web}}}]
  clusters:
    other: {objects: [*map], resources: [{name: gadgets.example.com, kind: Gadget}]}
  state: {runs: 1}
cases:
  - name: a run meets its canned replies and API errors in turn
    http:
      - {url: "https://a.invalid/*", error: connection refused, times: 1}
      - {method: POST, url: "https://a.invalid/in", status: 201, headers: {x-id: "7"}, body: taken}
    errors:
      - {cluster: other, verb: patch, resource: configmaps, namespace: default, name: a, code: 403, message: no entry, times: 1}
    steps:
      - event: manual
        body: {seen: first}
        expect: {status: failed, error: {kind: Forbidden, message: no entry, file: echo.rhai, line: 2}}
      - {event: manual, body: {seen: second}, expect: {error: {kind: Unavailable, line: 3}}}
      - event: manual
        body: {seen: third}
        now: [2026-04-01T00:00:00Z]
        apply: [{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}]
        expect:
          result: {status: 201, id: "7", body: taken, at: 2026-04-01T00:00:00Z, widgets: 1}
          changes:
            - {verb: patch, cluster: other, resource: configmaps, namespace: default, name: a, diff: {data.seen: third}}
            - {method: POST, url: "https://a.invalid/in", body: {seen: third}}
          requests: [{method: POST, url: "https://a.invalid/in", headers: {x-try: "1"}, body: {seen: third}}]
          objects: [{cluster: other, kind: ConfigMap, metadata: {name: a}, data: {seen: third}}]
          state: {runs: 2}
          logs: [sent]
          requeue: false
      - event: manual
        body: {seen: fourth}
        http: [{url: "https://a.invalid/in", json: 4}]
        errors: []
        delete: [{kind: Widget, metadata: {name: w}}]
        expect: {result: {body: "4", widgets: 0}, absent: [{kind: Widget, metadata: {name: w}}]}

  - name: each event has its fields
    steps:
      - {event: startup, attempt: 2, dryRun: true, expect: {result: {type: startup, trigger: start, attempt: 2, dryRun: true}}}
      - {event: http, body: [1], expect: {result: {type: http, body: [1]}}}
      - {event: cron, scheduledAt: 2026-03-02T09:20:00Z, expect: {result: {trigger: tick, scheduledAt: 2026-03-02T09:20:00Z}}}
      - {time: 2026-05-01T00:00:00Z, event: cron, expect: {result: {scheduledAt: 2026-05-01T00:00:00Z}}}
      - {advance: 1h, event: cron, expect: {result: {scheduledAt: 2026-05-01T01:00:00Z}}}
      - {event: added, object: default/a, initial: true, expect: {result: {initial: true, relisted: true}}}
      - event: modified
        trigger: maps
        cluster: other
        object: *map
        old: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {app: db}}}
        observedAt: 2026-05-01T00:59:00Z
        relisted: true
        stored: false
        expect:
          requeue: 30s
          result:
            type: modified
            resource: configmaps
            cluster: other
            namespace: default
            name: a
            object: {metadata: {labels: {app: web}}}
            old: {metadata: {labels: {app: db}}}
            observedAt: 2026-05-01T00:59:00Z
            relisted: true
      - event: validate
        object: web
        operation: DELETE
        user: {username: ada}
        expect:
          verdict: {allowed: false, message: ada may not DELETE pods default/web, warnings: [careful]}
