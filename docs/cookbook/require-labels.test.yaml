cases:
  - name: a new Deployment needs every label, and can't lose one
    steps:
      - event: validate
        object: {kind: Deployment, metadata: {name: web, labels: {team: a}}}
        expect:
          verdict: {allowed: false, message: "missing labels: cost-center"}
      - event: validate
        object: {kind: Deployment, metadata: {name: web, labels: {team: a, cost-center: "42"}}}
        expect:
          verdict: {allowed: true, warnings: []}
      - event: validate
        object: {kind: Deployment, metadata: {name: web, labels: {team: null}}}
        expect:
          verdict: {allowed: false, message: team}

  - name: an older Deployment only gets a warning
    objects: [{kind: Deployment, metadata: {name: old}}]
    steps:
      - event: validate
        object: {kind: Deployment, metadata: {name: old}, spec: {replicas: 2}}
        expect:
          verdict: {allowed: true, warnings: ["team, cost-center"]}

  - name: an empty value is no label
    steps:
      - event: validate
        object: {kind: Deployment, metadata: {name: blank, labels: {team: "", cost-center: "7"}}}
        expect: {verdict: {allowed: false, message: "missing labels: team"}}
