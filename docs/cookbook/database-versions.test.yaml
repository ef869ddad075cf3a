anchors:
  - &v1 {apiVersion: example.com/v1, kind: Database, metadata: {name: shop, namespace: default}}
  - &v2 {<<: *v1, apiVersion: example.com/v2}
  - &saved {name: shop, namespace: default, annotations: {example.com/v2-storage: '{"class":"fast","size":"1500Mi"}'}}
defaults:
  resources: [{name: databases.v1.example.com, kind: Database}]
cases:
  - name: a plain size goes both ways with no annotation
    steps:
      - {event: convert, toVersion: v2, object: {<<: *v1, spec: {sizeGi: 5}}, expect: {result: {spec: {sizeGi: null, storage: {size: 5Gi}}}}}
      - event: convert
        toVersion: v1
        object: {<<: *v2, spec: {storage: {size: 5Gi}}}
        expect: {result: {metadata: {annotations: null}, spec: {sizeGi: 5, storage: null}}}

  - name: what v1 can't say comes back, but for a size that a v1 client has changed
    steps:
      - event: convert
        toVersion: v1
        object: {<<: *v2, spec: {storage: {size: 1500Mi, class: fast}}}
        expect: {result: {metadata: *saved, spec: {sizeGi: 2}}}
      - event: convert
        toVersion: v2
        object: {<<: *v1, metadata: *saved, spec: {sizeGi: 2}}
        expect: {result: {metadata: {annotations: {}}, spec: {storage: {size: 1500Mi, class: fast}}}}
      - event: convert
        toVersion: v2
        object: {<<: *v1, metadata: *saved, spec: {sizeGi: 3}}
        expect: {result: {spec: {storage: {size: 3Gi, class: fast}}}}

  - name: a damaged annotation is dropped
    steps:
      - event: convert
        toVersion: v2
        object: {<<: *v1, metadata: {name: shop, annotations: {example.com/v2-storage: "[1"}}, spec: {sizeGi: 2}}
        expect: {result: {spec: {storage: {size: 2Gi}}}}
