anchors:
  - &cluster {apiVersion: k3k.io/v1alpha1, kind: Cluster, metadata: {name: dev, uid: this-one}}
  - &owner {apiVersion: k3k.io/v1alpha1, kind: Cluster, name: dev, uid: this-one}
  - &secret {apiVersion: v1, kind: Secret, metadata: {name: dev-bootstrap}}

defaults:
  resources:
    - {name: clusters.v1alpha1.k3k.io, kind: Cluster}

cases:
  - name: the Secret is waited for, owned, and then left alone
    steps:
      - {event: added, object: *cluster, expect: {requeue: 1s, changes: []}}
      - apply: [*secret]
        event: resync
        object: *cluster
        expect:
          requeue: false
          objects: [{<<: *secret, metadata: {name: dev-bootstrap, ownerReferences: [*owner]}}]
      - {event: resync, object: *cluster, expect: {changes: []}}

  - name: after an hour only the resync looks for the Secret
    objects: [*cluster]
    steps:
      - {advance: 30m, event: resync, object: *cluster, expect: {requeue: 30s}}
      - {advance: 30m, event: resync, object: *cluster, expect: {requeue: false}}

  - name: an earlier Cluster of the name gives way, and other owners stay
    objects:
      - <<: *secret
        metadata:
          name: dev-bootstrap
          ownerReferences:
            - {<<: *owner, uid: the-earlier-one}
            - &other {apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, name: dev, uid: another-kind}
    steps:
      - event: added
        object: *cluster
        expect:
          objects: [{<<: *secret, metadata: {name: dev-bootstrap, ownerReferences: [*other, *owner]}}]

  - name: a Cluster that is being deleted adopts nothing
    objects: [*secret]
    steps:
      - event: added
        object: {<<: *cluster, metadata: {name: dev, deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [k3k.io/a]}}
        expect: {changes: []}

  - name: the Secret is found under its later name too
    objects: [{<<: *secret, metadata: {name: k3k-dev-bootstrap}}]
    steps:
      - {event: added, object: *cluster, expect: {changes: [{name: k3k-dev-bootstrap}], requeue: false}}

  - name: a Secret whose name fits two Clusters goes to neither
    objects:
      - {<<: *secret, metadata: {name: k3k-dev-bootstrap}}
      - *cluster
      - &prefixed {<<: *cluster, metadata: {name: k3k-dev}}
    steps:
      - {event: added, object: *cluster, expect: {changes: []}}
      - {event: added, object: *prefixed, expect: {changes: [], requeue: 1s}}
      - {apply: [*secret], event: resync, object: *cluster, expect: {changes: [{name: dev-bootstrap}]}}
