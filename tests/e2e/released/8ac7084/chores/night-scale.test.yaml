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
