defaults:
  objects:
    - apiVersion: example.com/v1
      kind: Website
      metadata: {name: shop, namespace: team-a}
      spec: {html: Hello, replicas: 2}
cases:
  - name: a Website gets its children, and is ready once its Deployment is
    steps:
      - event: added
        object: team-a/shop
        expect:
          changes:
            - {verb: apply, resource: configmaps}
            - {verb: apply, resource: deployments.apps}
            - {verb: apply, resource: services}
            - {verb: patch, resource: websites.example.com/status}
      - apply:
          - kind: Deployment
            metadata: {name: shop, namespace: team-a}
            status: {observedGeneration: 1, readyReplicas: 2, updatedReplicas: 2}
        event: child
        object: team-a/shop
        expect:
          objects:
            - kind: Website
              metadata: {name: shop, namespace: team-a}
              status: {readyReplicas: 2, conditions: [{type: Ready, status: "True", observedGeneration: 1}]}
      - event: child
        object: team-a/shop
        expect: {changes: []}

  - name: a Service that is no longer wanted is deleted
    steps:
      - event: added
        object: team-a/shop
      - event: modified
        object: {apiVersion: example.com/v1, kind: Website, metadata: {name: shop, namespace: team-a}, spec: {expose: false}}
        expect:
          absent: [{kind: Service, metadata: {name: shop, namespace: team-a}}]
