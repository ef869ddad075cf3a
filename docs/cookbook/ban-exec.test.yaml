anchors:
  - &exec {event: validate, trigger: validate, object: {kind: Pod, metadata: {name: web, namespace: shop}}, options: {command: [sh]}}
defaults:
  objects:
    - {kind: Namespace, metadata: {name: shop, labels: {env: production}}}
cases:
  - name: a developer is refused
    steps:
      - <<: *exec
        user: {username: developer, groups: [developers]}
        expect: {verdict: {allowed: false, message: only the groups on-call may enter a Pod in shop}}

  - name: whoever is on call gets in, on record
    steps:
      - {<<: *exec, user: {username: responder, groups: [developers, on-call]}, expect: {logs: [responder entered shop/web]}}
