# What version e434fb827c64 of the chore sample saw and did. Replay it with `kubechore test FILE`.
# It expects what happened. To fix a bug, first change `expect` to what should have happened.
version: 1
cases:
- name: replay of run 6b31158149fa1330
  chore: sample
  time: "2026-12-27T13:41:21.052941168Z"
  params:
    namespace: team-b
    sink: http://127.0.0.1:42799
  objects:
  - apiVersion: v1
    data:
      greeting: answered
      runs: "1"
    kind: ConfigMap
    metadata:
      creationTimestamp: "2026-12-27T13:41:20Z"
      name: notes
      namespace: team-b
      resourceVersion: "297"
      uid: c20e6063-a63a-49f8-be1a-8d09c00fa23c
  state:
    runs: 1
  http:
  - method: GET
    url: http://127.0.0.1:42799/greeting
    status: 200
    headers:
      content-length: "16"
      date: Sun, 27 Dec 2026 13:41:21 GMT
      server: BaseHTTP/0.6 Python/3.11.7
    body: "{\"text\":\"hello\"}"
    times: 1
  - method: POST
    url: http://127.0.0.1:42799/runs
    status: 200
    headers:
      content-length: "16"
      date: Sun, 27 Dec 2026 13:41:21 GMT
      server: BaseHTTP/0.6 Python/3.11.7
    body: "{\"text\":\"hello\"}"
    times: 1
  steps:
  - event: manual
    trigger: manual
    dryRun: false
    now:
    - "2026-12-27T13:41:21.148823726Z"
    expect:
      status: succeeded
      result:
        at: "2026-12-27T13:41:21.148823Z"
        before: "1"
        runs: 2
      changes:
      - verb: apply
        resource: configmaps
        namespace: team-b
        name: notes
        diff:
          data.greeting: hello
          data.runs: "2"
      - verb: patch
        resource: configmaps
        namespace: team-b
        name: notes
        diff:
          data.greeting: answered
      - method: POST
        url: http://127.0.0.1:42799/runs
        body:
          runs: 2
