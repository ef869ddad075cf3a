cases:
  - name: the morning restores what the evening took, even after two evenings
    objects:
      - {kind: Deployment, metadata: {name: preview, labels: {sleeps-at-night: "true"}}, spec: {replicas: 3}}
      - {kind: Deployment, metadata: {name: shop}, spec: {replicas: 2}}
    steps:
      - event: cron
        trigger: evening
        expect:
          changes: [{name: preview, diff: {spec.replicas: 0}}]
      - event: cron
        trigger: evening
        expect: {changes: []}
      - event: cron
        trigger: morning
        expect:
          objects: [{kind: Deployment, metadata: {name: preview, annotations: null}, spec: {replicas: 3}}]

  - name: the morning wakes what has lost its label, spares what is awake, and goes on after a bad count
    objects:
      - {kind: Deployment, metadata: {name: bad, annotations: {example.com/daytime-replicas: many}}, spec: {replicas: 0}}
      - {kind: Deployment, metadata: {name: woken, annotations: {example.com/daytime-replicas: "3"}}, spec: {replicas: 5}}
      - {kind: StatefulSet, metadata: {name: unlabelled, annotations: {example.com/daytime-replicas: "2"}}, spec: {replicas: 0}}
    steps:
      - event: cron
        trigger: morning
        expect:
          error: {message: default/bad}
          objects:
            - {kind: Deployment, metadata: {name: woken, annotations: null}, spec: {replicas: 5}}
            - {kind: StatefulSet, metadata: {name: unlabelled, annotations: null}, spec: {replicas: 2}}

  - name: a StatefulSet that would lose its volumes stays awake, also when the evening is asked for by hand
    objects:
      - {kind: StatefulSet, metadata: {name: keeps, labels: {sleeps-at-night: "true"}}, spec: {replicas: 2}}
      - kind: StatefulSet
        metadata: {name: loses, labels: {sleeps-at-night: "true"}}
        spec: {replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}
    steps:
      - {event: manual, body: {trigger: evening}, expect: {changes: [{name: keeps}], logs: [loses stays awake]}}

  - name: a kind that can't be listed leaves no other asleep
    objects:
      - {kind: StatefulSet, metadata: {name: db, labels: {example.com/daytime-replicas: "2"}}, spec: {replicas: 0}}
    errors: [{verb: list, resource: deployments.apps, code: 403}]
    steps:
      - event: cron
        trigger: morning
        expect:
          error: {message: deployments.apps}
          objects: [{kind: StatefulSet, metadata: {name: db, labels: null}, spec: {replicas: 2}}]
