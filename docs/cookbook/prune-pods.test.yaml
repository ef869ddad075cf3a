defaults:
  time: 2026-03-10T00:00:00Z
  objects:
    - {kind: Pod, metadata: {name: old-a, creationTimestamp: 2026-03-01T00:00:00Z}, status: {phase: Failed}}
    - {kind: Pod, metadata: {name: old-b, creationTimestamp: 2026-03-01T00:00:00Z}, status: {phase: Failed}}
    - {kind: Pod, metadata: {name: running, creationTimestamp: 2026-03-01T00:00:00Z}, status: {phase: Running}}
    - kind: Pod
      metadata: {name: just-failed, creationTimestamp: 2026-03-01T00:00:00Z}
      status: {phase: Failed, conditions: [{type: Ready, status: "False", lastTransitionTime: 2026-03-09T00:00:00Z}]}
cases:
  - name: only Pods that failed long ago go
    steps:
      - {event: cron, expect: {result: [default/old-a, default/old-b]}}
      - {advance: 3d, event: cron, expect: {result: [default/just-failed]}}

  - name: a backlog is worked off over several runs
    params: {atMost: 1}
    steps:
      - {event: cron, expect: {changes: [{verb: delete, name: old-a}]}}
      - {event: cron, expect: {changes: [{verb: delete, name: old-b}]}}

  - name: a Pod that can't be deleted stops no other
    errors: [{verb: delete, resource: pods, name: old-a, code: 403}]
    steps:
      - {event: cron, expect: {error: {message: default/old-a}, result: [default/old-b]}}

  - name: nor does it take every run's turn
    params: {atMost: 1}
    errors: [{verb: delete, resource: pods, name: old-a, code: 403}]
    steps:
      - {event: cron, expect: {status: failed, result: []}}
      - {event: cron, expect: {result: [default/old-b]}}

  - name: one that is going already takes no turn, and a container's end counts as the Pod's
    params: {atMost: 1}
    objects:
      - kind: Pod
        metadata: {name: held, creationTimestamp: 2026-03-01T00:00:00Z, deletionTimestamp: 2026-03-05T00:00:00Z, finalizers: [a.io/b]}
        status: {phase: Failed}
      - kind: Pod
        metadata: {name: long-job, creationTimestamp: 2026-03-01T00:00:00Z}
        status: {phase: Failed, containerStatuses: [{name: app, state: {terminated: {finishedAt: 2026-03-09T00:00:00Z}}}]}
    steps:
      - {event: cron, expect: {result: [default/old-a]}}
