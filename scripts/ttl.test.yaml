cases:
  - name: the warning comes an hour ahead, and the delete on time
    objects:
      - {kind: ConfigMap, metadata: {name: scratch, annotations: {kubechore.dev/ttl: 3h}}}
    steps:
      - {advance: 119m, event: cron, expect: {changes: []}}
      - {advance: 1m, event: cron, expect: {result: {warned: [{name: scratch}]}}}
      - {advance: 59m, event: cron, expect: {changes: []}}
      - advance: 1m
        event: cron
        expect:
          changes: [{verb: delete, resource: configmaps, name: scratch}]
          state: {}

  - name: a TTL that makes no sense deletes nothing
    objects:
      - {kind: ConfigMap, metadata: {name: a, annotations: {kubechore.dev/ttl: "0"}}}
      - {kind: ConfigMap, metadata: {name: b, annotations: {kubechore.dev/ttl: -1h}}}
      - {kind: ConfigMap, metadata: {name: c, annotations: {kubechore.dev/ttl: "12:00"}}}
    steps:
      - {event: cron, expect: {result: {invalid: [{name: a}, {name: b}, {name: c}]}}}
      - {advance: 365d, event: cron, expect: {changes: []}}

  - name: system namespaces are skipped
    objects:
      - {kind: ConfigMap, metadata: {name: a, namespace: kube-system, annotations: {kubechore.dev/ttl: 1s}}}
    steps:
      - {advance: 1h, event: cron, expect: {changes: []}}
