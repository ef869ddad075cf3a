anchors:
  - &shoot {apiVersion: core.gardener.cloud/v1beta1, kind: Shoot}
  - &old {namespace: garden-kyma-dev, creationTimestamp: "2025-12-01T00:00:00Z"}
  - &runtimes https://keb.example.com/runtimes

defaults:
  dryRun: false
  params: {kebUrl: "https://keb.example.com"}
  objects:
    - {<<: *shoot, metadata: {<<: *old, name: known}}
    - {<<: *shoot, metadata: {<<: *old, name: orphan}}
    - {<<: *shoot, metadata: {<<: *old, name: protected, labels: {owner.do-not-delete: "yes"}}}
    - {<<: *shoot, metadata: {namespace: garden-kyma-dev, name: young, creationTimestamp: "2025-12-31T00:00:00Z"}}
  http:
    - {url: "https://keb.example.com/runtimes?shoot=orphan", json: {data: [], count: 0, totalCount: 0}}
    - {url: "https://keb.example.com/runtimes?shoot=young", json: {data: [], count: 0, totalCount: 0}}
    - url: *runtimes
      json: {data: [{instanceID: i-1, shootName: known, status: {state: succeeded}}], count: 1, totalCount: 1}

cases:
  - name: only an old, unprotected Shoot that KEB doesn't know goes, after its Runtime
    objects:
      - apiVersion: infrastructuremanager.kyma-project.io/v1
        kind: Runtime
        metadata: {name: r-1, namespace: kcp-system}
        spec: {shoot: {name: orphan}}
    steps:
      - event: cron
        expect:
          changes:
            - {verb: delete, name: r-1}
            - {verb: patch, name: orphan}
            - {verb: delete, name: orphan}
          result:
            shoots:
              - {name: known, decision: keep, reason: KEB knows it (succeeded)}
              - {name: orphan, decision: delete, reason: KEB doesn't know it}
              - {name: protected, decision: keep}
              - {name: young, decision: keep, reason: it is younger than 24h}
      - advance: 1s
        event: cron
        expect:
          absent: [{kind: Shoot, metadata: {name: young, namespace: garden-kyma-dev}}]

  - name: where Runtimes are not installed, the Shoot alone goes
    steps:
      - event: cron
        expect:
          changes: [{verb: patch, name: orphan}, {verb: delete, name: orphan}]

  - name: a Shoot that KEB has marked for deletion is left to KEB
    steps:
      - http:
          - {method: DELETE, url: "https://keb.example.com/oauth/v2/service_instances/i-2?plan_id=p-1", status: 202}
          - url: *runtimes
            json:
              count: 2
              totalCount: 2
              data:
                - {instanceID: i-1, shootName: known, status: {state: succeeded}}
                - {instanceID: i-2, shootName: orphan, servicePlanID: p-1, status: {state: deprovisionincomplete}}
        event: cron
        expect:
          changes: [{method: DELETE}]

  - name: an instance with an odd status keeps its Shoot and stops no other
    steps:
      - http:
          - {url: "https://keb.example.com/runtimes?shoot=orphan", json: {data: [], count: 0, totalCount: 0}}
          - url: *runtimes
            json: {data: [{instanceID: i-1, shootName: known, status: {update: {data: {}}}}], count: 1, totalCount: 1}
        event: cron
        expect:
          changes: [{verb: patch, name: orphan}, {verb: delete, name: orphan}]

  - name: an empty list from KEB deletes nothing
    steps:
      - http: [{url: *runtimes, json: {data: [], count: 0, totalCount: 0}}]
        event: cron
        expect:
          error: {message: too little to trust}
          changes: []

  - name: more candidates than maxDeletes delete nothing
    params: {maxDeletes: 0}
    steps:
      - event: cron
        expect:
          error: {message: maxDeletes is 0}
          changes: []
          result: {counts: {held: 1, keep: 3}}
