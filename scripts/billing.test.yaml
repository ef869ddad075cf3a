anchors:
  - &runtime
    apiVersion: infrastructuremanager.kyma-project.io/v1
    kind: Runtime
    metadata:
      name: r-1
      namespace: kcp-system
      uid: uid-1
      labels:
        kyma-project.io/global-account-id: global-1
        kyma-project.io/subaccount-id: sub-1
        kyma-project.io/broker-plan-name: aws
    spec: {shoot: {name: shoot-1}}
  - &ready {<<: *runtime, status: {state: Ready}}
  - &sink https://sink.example.com/events

defaults:
  params: {sinkUrl: *sink}
  objects: [{<<: *runtime, status: {state: Pending}}]
  http: [{method: POST, url: *sink, status: 201}]

cases:
  - name: a Runtime is billed from its first Ready, through Failed, until its deletion is requested
    steps:
      - {event: added, object: kcp-system/r-1, expect: {requests: []}}
      - advance: 1h
        event: modified
        object: *ready
        expect:
          requests:
            - body: {id: uid-1-started, type: started, at: "2026-01-01T01:00:00Z", estimated: false, plan: aws}
      - {advance: 1h, event: modified, object: {<<: *runtime, status: {state: Failed}}, expect: {requests: []}}
      - event: http
        expect:
          result:
            billable: [{runtime: r-1, shoot: shoot-1, provisionedAt: "2026-01-01T01:00:00Z"}]
            clusterHours: {sub-1: 1}
      - advance: 1h
        event: modified
        object:
          kind: Runtime
          metadata: {name: r-1, namespace: kcp-system, deletionTimestamp: "2026-01-01T02:30:00Z", finalizers: [a.io/b]}
        expect:
          requests: [{body: {id: uid-1-stopped, type: stopped, at: "2026-01-01T02:30:00Z"}}]
      - advance: 24h
        event: http
        expect:
          result: {billable: [], clusterHours: {sub-1: 1.5}}
      - event: http
        body: {from: "2026-01-01T02:00:00Z", to: "2026-01-01T02:15:00Z"}
        expect:
          result: {clusterHours: {sub-1: 0.25}}

  - name: a Runtime that vanished is closed at the last sweep that saw it, and pruned later
    steps:
      - {event: modified, object: *ready}
      - {advance: 1h, event: cron}
      - advance: 5h
        delete: [*runtime]
        event: startup
        expect:
          requests: [{body: {type: stopped, at: "2026-01-01T01:00:00Z", estimated: true}}]
      - {advance: 89d, event: cron, expect: {result: {entries: 1}}}
      - {advance: 1d, event: cron, expect: {result: {entries: 0}}}

  - name: a deletion that the watch finds only after a gap is closed at the last sweep too
    steps:
      - {event: modified, object: *ready}
      - {advance: 1h, event: cron}
      - advance: 5h
        event: deleted
        object: kcp-system/r-1
        relisted: true
        expect:
          requests: [{body: {type: stopped, at: "2026-01-01T01:00:00Z", estimated: true}}]

  - name: a missing CRD is no failure before the first bill, and ends none afterwards
    steps:
      - {errors: [{resource: runtimes.infrastructuremanager.kyma-project.io, code: 404}], event: cron}
      - {event: modified, object: *ready}
      - {event: cron, expect: {error: {kind: NotFound}, requests: []}}

  - name: what the sink misses is sent by the next sweep, in order
    steps:
      - {http: [{url: *sink, error: connection refused}], event: modified, object: *ready}
      - {advance: 1h, event: deleted, object: kcp-system/r-1, expect: {requests: []}}
      - {event: cron, expect: {error: {message: 2 events}}}
      - http: [{url: *sink, status: 200}]
        event: cron
        expect:
          requests: [{body: {id: uid-1-started}}, {body: {id: uid-1-stopped, at: "2026-01-01T01:00:00Z"}}]
      - {event: cron, expect: {requests: []}}

  - name: a skipped account is not billed
    params: {skipGlobalAccounts: [global-1]}
    steps:
      - {event: modified, object: *ready, expect: {requests: []}}
      - {advance: 1h, event: http, expect: {result: {billable: [], clusterHours: {}}}}

  - name: a ledger from a later version is left alone
    state: {runtime/kcp-system/uid-1: {version: 2}}
    steps:
      - {event: modified, object: *ready, expect: {error: {message: version 2}}}
      - {event: cron, expect: {error: {message: version 2}, requests: []}}

  - name: entries of a later version are not sent, and don't make the sink look down
    state:
      runtime/kcp-system/a: &later {version: 2, events: [{at: "2025-12-30T00:00:00Z"}], sent: 0}
      runtime/kcp-system/b: *later
      runtime/kcp-system/c: *later
      runtime/kcp-system/d: *later
      runtime/kcp-system/e: *later
    steps:
      - {event: cron, expect: {status: failed, result: {undelivered: 0}, requests: [], state: {sinkDown: null}}}

  - name: a sweep that can't enter a Runtime doesn't move the start of its bill
    params: {skipGlobalAccounts: null}
    state: {sweptAt/kcp-system: "2025-12-31T00:00:00Z"}
    steps:
      - {apply: [*ready], event: cron, expect: {status: failed, state: {sweptAt/kcp-system: "2025-12-31T00:00:00Z"}}}

  - name: an account that joined the skip list during downtime pays only until the request for deletion
    params: {skipGlobalAccounts: [global-1]}
    time: "2026-01-01T09:00:00Z"
    state: &billed-since-midnight
      runtime/kcp-system/uid-1:
        version: 1
        uid: uid-1
        runtime: r-1
        provisionedAt: "2026-01-01T00:00:00Z"
        events: [{at: "2026-01-01T00:00:00Z", estimated: false}]
        sent: 1
    steps:
      - apply:
          - &leaving
            kind: Runtime
            metadata: {name: r-1, namespace: kcp-system, deletionTimestamp: "2026-01-01T02:00:00Z", finalizers: [a.io/b]}
        event: startup
        expect: &stopped-at-two
          requests: [{body: {type: stopped, at: "2026-01-01T02:00:00Z"}}]

  - name: the same holds when the watch finds the request after a gap
    params: {skipGlobalAccounts: [global-1]}
    time: "2026-01-01T09:00:00Z"
    state: *billed-since-midnight
    steps:
      - {event: modified, relisted: true, object: *leaving, expect: *stopped-at-two}

  - name: an estimated start is not before a sweep that saw the Runtime as not yet Ready
    objects:
      - &provisioned
        <<: *runtime
        status:
          state: Failed
          conditions: [{type: Provisioned, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
    steps:
      - {advance: 3d, event: cron, expect: {requests: []}}
      - advance: 1h
        apply: [*ready]
        event: startup
        expect: &started-at-the-sweep
          requests: [{body: {type: started, at: "2026-01-04T00:00:00Z", estimated: true}}]

  - name: nor is it when the watch finds the Ready after a gap
    objects: [*provisioned]
    steps:
      - {advance: 3d, event: cron}
      - {advance: 1h, event: added, initial: true, object: *ready, expect: *started-at-the-sweep}

  - name: a first Ready that no condition dates is not billed after the request for deletion
    time: "2026-01-01T09:00:00Z"
    steps:
      - apply: [*ready, *leaving]
        event: startup
        expect:
          requests: [{body: {type: started, at: "2026-01-01T02:00:00Z"}}, {body: {at: "2026-01-01T02:00:00Z"}}]

  - name: an odd Runtime is billed by what can be read of it
    steps:
      - apply:
          - <<: *runtime
            spec: {shoot: odd}
            status: {state: Ready, conditions: [odd, {type: Provisioned, status: "True", lastTransitionTime: soon}]}
        event: startup
        expect:
          requests: [{body: {type: started, at: "2026-01-01T00:00:00Z", estimated: true, shoot: null}}]
