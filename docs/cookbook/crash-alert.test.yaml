defaults:
  params: {webhook: "https://chat.example.com/hooks/alerts"}
  objects:
    - kind: Pod
      metadata: {name: web}
      status: {containerStatuses: [{name: app, state: {waiting: {reason: CrashLoopBackOff}}}]}
  http: [{method: POST, url: "https://chat.example.com/hooks/alerts"}]
cases:
  - name: a crash loop is reported once an hour, and forgotten with its Pod
    steps:
      - event: modified
        object: web
        expect:
          requests: [{body: {text: "default/web keeps crashing: app"}}]
      - {advance: 59m, event: modified, object: web, expect: {requests: []}}
      - {advance: 1m, event: modified, object: web, expect: {requests: [{method: POST}]}}
      - {event: deleted, object: web, expect: {state: {}}}

  - name: an alert that the chat refuses fails the run, so that it is tried again
    http: [{url: "https://chat.example.com/*", status: 503}]
    steps:
      - event: modified
        object: web
        expect:
          error: {message: the chat answered 503}
          state: {}

  - name: an init container counts too
    steps:
      - event: added
        object:
          kind: Pod
          metadata: {name: db}
          status: {initContainerStatuses: [{name: migrate, state: {waiting: {reason: CrashLoopBackOff}}}]}
        expect:
          requests: [{body: {text: "default/db keeps crashing: migrate"}}]
