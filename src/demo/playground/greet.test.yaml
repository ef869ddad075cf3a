# Run `kubechore test` in the demo's folder.
cases:
  - name: a new Pod is greeted by name
    steps:
      - event: added
        object: {kind: Pod, metadata: {name: web, namespace: playground}}
        expect:
          changes:
            - {verb: patch, name: web, diff: {metadata.annotations.greeting: "Hello, web"}}
