anchors:
  - &group infrastructuremanager.kyma-project.io/v1
  - &name {name: a, namespace: kcp-system}
  - &spec {shoot: {name: a}, kubeconfig: {secret: {name: kubeconfig-a, namespace: kcp-system, key: config}}}

defaults:
  dryRun: false
  resources:
    - {name: gardenerclusterkubeconfigs.v1.infrastructuremanager.kyma-project.io, kind: GardenerClusterKubeconfig}
  objects:
    - {apiVersion: *group, kind: GardenerCluster, metadata: {<<: *name, labels: {plan: aws}}, spec: *spec}
    - kind: Secret
      metadata: {name: kubeconfig-a, namespace: kcp-system, labels: {operator.kyma-project.io/cluster-name: a}}
    - kind: Secret
      metadata: {name: kubeconfig-b, namespace: kcp-system, labels: {operator.kyma-project.io/cluster-name: b}}

cases:
  - name: by default it copies, reports orphans and deletes nothing
    steps:
      - event: manual
        expect:
          changes: [{verb: create, name: a}]
          objects: [{kind: GardenerClusterKubeconfig, metadata: {<<: *name, labels: {plan: aws}}, spec: *spec}]
          result: {created: 1, kept: 1, orphans: [{name: kubeconfig-b, deleted: false}]}

  - name: on request it deletes the old object and the orphan, and a further run changes nothing
    params: {oldControllerStopped: true, deleteOrphans: true}
    steps:
      - event: manual
        expect:
          changes: [{verb: create, name: a}, {verb: delete, name: a}, {verb: delete, name: kubeconfig-b}]
      - {event: manual, expect: {changes: []}}

  - name: a target with another spec is a conflict, and both stay
    params: {oldControllerStopped: true}
    objects:
      - {apiVersion: *group, kind: GardenerClusterKubeconfig, metadata: *name, spec: {<<: *spec, shoot: {name: other}}}
    steps:
      - event: manual
        expect:
          error: {message: has another spec}
          changes: []
