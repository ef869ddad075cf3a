anchors:
  - &github {event: hook, headers: {x-github-event: pull_request}}
  - &shop {full_name: example/shop}
  - &pull {number: 7, state: open, updated_at: "2026-01-01T10:00:00Z", head: {sha: 12ab, repo: *shop}}
  - &opened {action: opened, repository: *shop, pull_request: *pull}
  - &closed {action: closed, repository: *shop, pull_request: {<<: *pull, state: closed, updated_at: "2026-01-01T11:00:00Z"}}
  - &namespace {kind: Namespace, metadata: {name: preview-7}}
defaults:
  params: {repository: example/shop, image: registry.example.com/shop}
cases:
  - name: a preview comes with its pull request, goes with it, and stays gone after a late delivery
    steps:
      - <<: *github
        body: *opened
        expect:
          objects:
            - kind: Deployment
              metadata: {name: preview-7, namespace: preview-7}
              spec: {template: {spec: {containers: [{image: "registry.example.com/shop:12ab"}]}}}
      - {<<: *github, body: *closed, expect: {absent: [*namespace]}}
      - {<<: *github, body: *opened, expect: {result: out of date, changes: []}}
      - <<: *github
        body: {<<: *opened, pull_request: {<<: *pull, updated_at: "2026-01-01T11:00:00Z"}}
        expect: {result: out of date, changes: []}

  - name: a fork and a ping get nothing
    steps:
      - <<: *github
        body: {<<: *opened, pull_request: {<<: *pull, head: {sha: 12ab, repo: {full_name: stranger/shop}}}}
        expect: {result: from a fork, changes: []}
      - {event: hook, headers: {x-github-event: ping}, body: {zen: hello}, expect: {changes: []}}

  - name: a namespace that only has the name is never deleted
    objects: [*namespace]
    steps:
      - {<<: *github, body: *closed, expect: {error: {message: is not a preview}, changes: []}}
