defaults:
  chore: "@NAME@"
  dryRun: false
@INSTALL@
cases:
  - name: a child is made, left alone while it is right, and made again when it is deleted
    steps:
      - event: added
        object:
          apiVersion: @API_VERSION@
          kind: @KIND@
          metadata: {name: web@NAMESPACE@}
          spec: {size: 2}
        expect:
          objects:
            - {kind: ConfigMap, metadata: {name: web-settings}, data: {settings.yaml: "size: 2\n"}}
            - apiVersion: @API_VERSION@
              kind: @KIND@
              metadata: {name: web}
              status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}
      - event: child
        object: default/web
        expect: {changes: []}
      - delete: [{kind: ConfigMap, metadata: {name: web-settings}}]
        event: child
        object: default/web
        expect:
          changes: [{verb: apply, name: web-settings}]
