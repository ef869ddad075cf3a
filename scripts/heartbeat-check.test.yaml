anchors:
  - &shoot {kind: Shoot, metadata: {name: a, namespace: garden-kyma-dev}}
  - &lease {kind: Lease, metadata: {name: gardener-extensions-heartbeat, namespace: extension-aws-x7}}
  - &other {type: APIServerAvailable, status: "True"}
  - &outdated {type: EveryNodeReady, status: Unknown, reason: WorkerOutdatedHealthCheckReport}

defaults:
  params: {seedName: seed-1}
  objects:
    - <<: *shoot
      apiVersion: core.gardener.cloud/v1beta1
      status: {technicalID: shoot--dev--a, conditions: [*other]}
    - apiVersion: core.gardener.cloud/v1beta1
      kind: ControllerRegistration
      metadata: {name: aws}
      spec: {resources: [{kind: Worker, type: aws}]}
    - apiVersion: core.gardener.cloud/v1beta1
      kind: ControllerInstallation
      metadata: {name: aws-x7}
      spec: {registrationRef: {name: aws}, seedRef: {name: seed-1}}
    - apiVersion: extensions.gardener.cloud/v1alpha1
      kind: Worker
      metadata: {name: a, namespace: shoot--dev--a}
      spec: {type: aws}
      status: {conditions: [{type: EveryNodeReady, status: "True", lastUpdateTime: "2025-12-31T00:00:00Z"}]}

cases:
  - name: a Lease is stale only past the threshold, and renewing it clears the condition
    objects: [{<<: *lease, spec: {renewTime: "2026-01-01T00:00:00.000000Z"}}]
    steps:
      - {advance: 5m, event: cron, expect: {changes: []}}
      - advance: 1s
        event: cron
        expect:
          objects: [{<<: *shoot, status: {conditions: [*other, *outdated]}}]
      - {advance: 1m, event: cron, expect: {changes: [], result: {outdated: [a]}}}
      - apply: [{<<: *lease, spec: {renewTime: "2026-01-01T00:06:00.000000Z"}}]
        event: cron
        expect:
          objects: [{<<: *shoot, status: {conditions: [*other]}}]

  - name: with no Lease, the report's own time decides
    steps:
      - event: cron
        expect:
          objects: [{<<: *shoot, status: {conditions: [*other, *outdated]}}]

  - name: a Lease that can't be read is not a missing one
    errors: [{resource: leases.coordination.k8s.io, code: 403}]
    steps:
      - event: cron
        expect:
          error: {message: can't be read}
          changes: []

  - name: an odd condition or installation hides no stale report
    objects:
      - {apiVersion: core.gardener.cloud/v1beta1, kind: ControllerInstallation, metadata: {name: a-odd}, spec: {seedRef: {name: seed-1}}}
    steps:
      - apply:
          - kind: Worker
            metadata: {name: a, namespace: shoot--dev--a}
            status: {conditions: [odd, {type: EveryNodeReady, status: "True", lastUpdateTime: "2025-12-31T00:00:00Z"}]}
        event: cron
        expect:
          error: {message: a-odd}
          objects: [{<<: *shoot, status: {conditions: [*other, *outdated]}}]
