defaults:
  objects:
    - {kind: Secret, metadata: {name: registry-login, namespace: platform}, stringData: {password: first-password}}
    - {kind: Namespace, metadata: {name: team-a, labels: {registry-access: "true"}}}
    - {kind: Namespace, metadata: {name: other}}
cases:
  - name: a changed Secret reaches the labelled namespaces and no others
    steps:
      - event: modified
        object: {kind: Secret, metadata: {name: registry-login, namespace: platform}, data: {password: c2Vjb25k}}
        expect:
          objects: [{kind: Secret, metadata: {name: registry-login, namespace: team-a}, data: {password: c2Vjb25k}}]
          absent: [{kind: Secret, metadata: {name: registry-login, namespace: other}}]

  - name: a new namespace gets its copy
    steps:
      - event: added
        object: {kind: Namespace, metadata: {name: team-b, labels: {registry-access: "true"}}}
        expect:
          changes: [{verb: apply, resource: secrets, namespace: team-b, name: registry-login}]

  - name: a target that refuses its copy stops no other
    objects:
      - {kind: Namespace, metadata: {name: team-b, labels: {registry-access: "true"}}}
    errors: [{verb: patch, resource: secrets, namespace: team-a, code: 422, message: "type: field is immutable"}]
    steps:
      - event: resync
        object: platform/registry-login
        expect:
          error: {message: team-a}
          objects: [{kind: Secret, metadata: {name: registry-login, namespace: team-b}}]

  - name: a key that leaves the source leaves the copies
    steps:
      - {event: resync, object: platform/registry-login}
      - event: modified
        object: {kind: Secret, metadata: {name: registry-login, namespace: platform}, data: {password: null, token: c2Vjb25k}}
        expect:
          objects: [{kind: Secret, metadata: {name: registry-login, namespace: team-a}, data: {password: null, token: c2Vjb25k}}]

  - name: a source of another type leaves a copy as it is
    objects:
      - kind: Secret
        metadata: {name: registry-login, namespace: team-a, annotations: {example.com/copied-keys: old}}
        type: example.com/earlier
        data: {old: b2xkLXRva2Vu}
    steps:
      - {event: resync, object: platform/registry-login, expect: {error: {message: team-a}, changes: []}}
