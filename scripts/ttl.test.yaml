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

  - name: a skipped namespace stays, however the resource is spelled
    params: {resources: [namespaces.v1]}
    objects:
      - {kind: Namespace, metadata: {name: kube-system, annotations: {kubechore.dev/ttl: 1s}}}
    steps:
      - {advance: 1h, event: cron, expect: {changes: []}}

  - name: a Namespace outside the param namespaces stays
    params: {resources: [namespaces], namespaces: [preview]}
    objects:
      - {kind: Namespace, metadata: {name: production, annotations: {kubechore.dev/ttl: 1s}}}
    steps:
      - {advance: 1h, event: cron, expect: {error: {message: cluster-scoped}, changes: []}}

  - name: a TTL that is changed and changed back needs a new warning
    objects:
      - &expiring {kind: ConfigMap, metadata: {name: a, annotations: {kubechore.dev/ttl: 1h}}}
    steps:
      - {event: cron, expect: {result: {warned: [{name: a}]}}}
      - {apply: [{kind: ConfigMap, metadata: {name: a, annotations: {kubechore.dev/ttl: 30d}}}], event: cron}
      - {advance: 7d, apply: [*expiring], event: cron, expect: {result: {deleted: [], warned: [{name: a}]}}}

  - name: a removed TTL withdraws its warning even while another resource can't be listed
    objects: [*expiring]
    errors: [{resource: services, code: 403}]
    steps:
      - {event: cron, expect: {status: failed, result: {warned: [{name: a}]}}}
      - apply: [{kind: ConfigMap, metadata: {name: a, annotations: null}}]
        event: cron
        expect: {status: failed}
      - advance: 7d
        apply: [*expiring]
        event: cron
        expect: {status: failed, result: {deleted: [], warned: [{name: a}]}}

  - name: a date or time without a zone is UTC, weeks count, and forever never ends
    objects:
      - {kind: ConfigMap, metadata: {name: date, annotations: {kubechore.dev/ttl: "2026-01-17"}}}
      - {kind: ConfigMap, metadata: {name: kept, annotations: {kubechore.dev/ttl: forever}}}
      - {kind: ConfigMap, metadata: {name: minute, annotations: {kubechore.dev/ttl: "2026-01-17T15:14"}}}
      - {kind: ConfigMap, metadata: {name: no-such-day, annotations: {kubechore.dev/ttl: "2026-02-30"}}}
      - {kind: ConfigMap, metadata: {name: second, annotations: {kubechore.dev/ttl: "2026-01-17T15:14:30"}}}
      - {kind: ConfigMap, metadata: {name: weeks, annotations: {kubechore.dev/ttl: 3w}}}
    steps:
      - {time: "2026-01-16T23:00:00Z", event: cron, expect: {result: {invalid: [{name: no-such-day}], waiting: 3}}}
      - {time: "2026-01-16T23:59:59Z", event: cron, expect: {changes: []}}
      - {advance: 1s, event: cron, expect: {result: {deleted: [{name: date}]}}}
      - {time: "2026-01-17T15:13:59Z", event: cron, expect: {result: {deleted: [], warned: [{name: minute}, {name: second}]}}}
      - {advance: 1s, event: cron, expect: {result: {deleted: [{name: minute}]}}}
      - {advance: 30s, event: cron, expect: {result: {deleted: [{name: second}]}}}
      - {time: "2026-01-21T23:00:00Z", event: cron, expect: {result: {warned: [{name: weeks}]}}}

  - name: as for kube-janitor, case and leading zeros don't matter, but a year has four digits
    objects:
      - {kind: ConfigMap, metadata: {name: date, annotations: {kubechore.dev/ttl: "2026-1-7"}}}
      - {kind: ConfigMap, metadata: {name: day-first, annotations: {kubechore.dev/ttl: "17-01-26"}}}
      - {kind: ConfigMap, metadata: {name: kept, annotations: {kubechore.dev/ttl: Forever}}}
      - {kind: ConfigMap, metadata: {name: minute, annotations: {kubechore.dev/ttl: "2026-01-07t0:05"}}}
      - {kind: ConfigMap, metadata: {name: odd-sign, annotations: {kubechore.dev/ttl: "+2020-1-7"}}}
      - {kind: ConfigMap, metadata: {name: odd-spaces, annotations: {kubechore.dev/ttl: "2020- 1- 7"}}}
      - {kind: ConfigMap, metadata: {name: second, annotations: {kubechore.dev/ttl: "2026-1-7T0:5:9Z"}}}
    steps:
      - time: "2026-01-06T23:59:59Z"
        event: cron
        expect: {result: {deleted: [], invalid: [{name: day-first}, {name: odd-sign}, {name: odd-spaces}]}}
      - {advance: 1s, event: cron, expect: {result: {deleted: [{name: date}]}}}
      - {advance: 5m, event: cron, expect: {result: {deleted: [{name: minute}]}}}
      - {advance: 9s, event: cron, expect: {result: {deleted: [{name: second}], waiting: 0}}}

  - name: an object that can't be deleted stops no other
    objects:
      - *expiring
      - {kind: ConfigMap, metadata: {name: b, annotations: {kubechore.dev/ttl: 1h}}}
    errors: [{verb: delete, resource: configmaps, name: a, code: 403}]
    steps:
      - {event: cron}
      - {advance: 1h, event: cron, expect: {error: {message: configmaps a}, result: {deleted: [{name: b}]}}}
