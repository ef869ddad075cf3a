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
