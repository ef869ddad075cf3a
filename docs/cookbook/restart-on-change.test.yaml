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
      spec: {template: {spec: {containers: [{name: app, env: [{name: A, value: settings}, {name: B, valueFrom: {fieldRef: {}}}]}]}}}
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

  - name: nor does it on a ConfigMap that was made anew with the same data
    steps:
      - {event: modified, object: {kind: ConfigMap, metadata: {name: settings}, data: {level: debug}}}
      - delete: [{kind: ConfigMap, metadata: {name: settings}}]
      - apply:
          - {kind: ConfigMap, metadata: {name: settings, uid: new, labels: {restart-on-change: "true"}}, data: {level: debug}}
      - {event: modified, object: {kind: ConfigMap, metadata: {name: settings, labels: {team: a}}}, expect: {changes: []}}

  - name: binary data counts, as does every kind of workload and of reference
    objects:
      - kind: Deployment
        metadata: {name: reads-key}
        spec: {template: {spec: {containers: [{name: app, env: [{name: PLAIN, value: x}, {name: A, valueFrom: {configMapKeyRef: {name: settings, key: level}}}]}]}}}
      - kind: StatefulSet
        metadata: {name: projects}
        spec: {template: {spec: {containers: [{name: app}], volumes: [{name: all, projected: {sources: [{configMap: {name: settings}}]}}]}}}
      - kind: DaemonSet
        metadata: {name: prepares}
        spec: {template: {spec: {containers: [{name: app}], initContainers: [{name: init, envFrom: [{configMapRef: {name: settings}}]}]}}}
    steps:
      - event: modified
        object: {kind: ConfigMap, metadata: {name: settings}, binaryData: {logo: /wA=}}
        expect:
          changes: [{name: mounts}, {name: reads-env}, {name: reads-key}, {name: projects}, {name: prepares}]

  - name: a Secret restarts its own users, not those of a ConfigMap of that name
    params: {sources: [configmaps, secrets]}
    objects:
      - {kind: Secret, metadata: {name: settings, labels: {restart-on-change: "true"}}, stringData: {password: first-password}}
      - kind: Deployment
        metadata: {name: mounts-secret}
        spec: {template: {spec: {containers: [{name: app}], volumes: [{name: login, secret: {secretName: settings}}]}}}
    steps:
      - event: modified
        object: {kind: Secret, metadata: {name: settings}, data: {password: c2Vjb25kLXBhc3N3b3Jk}}
        expect: {changes: [{name: mounts-secret}]}

  - name: a workload that can't be patched stops no other
    errors: [{verb: patch, resource: deployments.apps, name: mounts, code: 403}]
    steps:
      - event: modified
        object: {kind: ConfigMap, metadata: {name: settings}, data: {level: debug}}
        expect: {error: {message: default/mounts}, changes: [{name: reads-env}]}

  - name: nor does a kind that can't be listed
    objects:
      - kind: StatefulSet
        metadata: {name: db}
        spec: {template: {spec: {containers: [{name: app, envFrom: [{configMapRef: {name: settings}}]}]}}}
    errors: [{verb: list, resource: deployments.apps, code: 403}]
    steps:
      - event: modified
        object: {kind: ConfigMap, metadata: {name: settings}, data: {level: debug}}
        expect: {error: {message: deployments.apps}, changes: [{name: db}]}
