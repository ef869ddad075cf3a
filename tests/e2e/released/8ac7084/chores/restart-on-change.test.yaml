defaults:
  objects:
    - {kind: ConfigMap, metadata: {name: settings, labels: {restart-on-change: "true"}}, data: {level: info}}
    - kind: Deployment
      metadata: {name: mounts}
      spec: {template: {spec: {containers: [{name: app}], volumes: [{name: config, configMap: {name: settings}}]}}}
    - kind: Deployment
      metadata: {name: reads-env}
      spec: {template: {spec: {containers: [{name: app, envFrom: [{configMapRef: {name: settings}}]}]}}}
    - kind: Deployment
      metadata: {name: unrelated}
      spec: {template: {spec: {containers: [{name: app}]}}}
cases:
  - name: new data restarts the Deployments that use it
    steps:
      - event: modified
        object: {kind: ConfigMap, metadata: {name: settings}, data: {level: debug}}
        expect:
          changes: [{verb: patch, name: mounts}, {verb: patch, name: reads-env}]

  - name: a new label restarts nothing
    steps:
      - event: modified
        object: {kind: ConfigMap, metadata: {name: settings, labels: {team: a}}}
        expect: {changes: []}
