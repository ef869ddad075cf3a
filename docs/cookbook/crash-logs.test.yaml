defaults:
  params: {webhook: "https://chat.example.com/hooks/alerts"}
  objects:
    - kind: Pod
      metadata: {name: web, labels: {crash-logs: "true"}}
      spec: {containers: [{name: app}]}
      status:
        containerStatuses:
          - name: app
            state: {running: {}}
            lastState: {terminated: {exitCode: 137, reason: OOMKilled, finishedAt: 2026-01-01T00:00:00Z}}
  logs: [{pod: default/web, container: app, previous: true, text: "loading\n<!channel> no memory\n"}]
  http: [{method: POST, url: "https://chat.example.com/hooks/alerts"}]
cases:
  - name: a crash is told once, with the log from before the restart as plain text
    steps:
      - event: modified
        object: web
        expect:
          requests:
            - body: {text: "default/web: app crashed (OOMKilled, exit code 137)\nloading\n&lt;!channel&gt; no memory\n"}
      - {advance: 59m, event: modified, object: web, expect: {requests: []}}
      - {advance: 1d, event: modified, object: web, expect: {requests: []}}
      - {event: deleted, object: web, expect: {state: {}}}

  - name: a log that can't be had holds up no alert
    errors: [{resource: pods/log, code: 403}]
    steps:
      - event: modified
        object: web
        expect:
          requests: [{body: {text: "default/web: app crashed (OOMKilled, exit code 137)\n(no log)"}}]

  - name: a container that has ended well is no crash
    steps:
      - event: modified
        object: {kind: Pod, metadata: {name: web}, status: {containerStatuses: [{name: app, state: {terminated: {exitCode: 0}}}]}}
        expect: {requests: []}
