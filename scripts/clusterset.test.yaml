anchors:
  - &set {apiVersion: k3k.io/v1alpha1, kind: ClusterSet, metadata: {name: team}}
  - &cluster {apiVersion: k3k.io/v1alpha1, kind: Cluster}
  - &one-cpu {serverLimit: {cpu: 1}, workerLimit: {cpu: 1}}
  - &a {<<: *cluster, metadata: {name: a}, spec: {servers: 1, agents: 2, clusterLimit: *one-cpu}}
  - &b {<<: *cluster, metadata: {name: b}, spec: {servers: 1, agents: 0, clusterLimit: *one-cpu}}
  - &c {<<: *cluster, metadata: {name: c}, spec: {servers: 1, agents: 0, clusterLimit: *one-cpu}}
  - &no-room {verdict: {allowed: false, message: ClusterSet team has no room}}

defaults:
  resources:
    - {name: clusters.v1alpha1.k3k.io, kind: Cluster}
    - {name: clustersets.v1alpha1.k3k.io, kind: ClusterSet}
  objects:
    - {<<: *set, spec: {maxLimits: {cpu: 4}}}

cases:
  - name: a Cluster gets the limits that it lacks, and the set's node selector
    objects:
      - <<: *set
        spec:
          defaultLimits: {serverLimit: {cpu: 1, memory: 1Gi}, workerLimit: {cpu: 500m}}
          defaultNodeSelector: {pool: tenants}
    steps:
      - event: mutate
        object: {<<: *cluster, metadata: {name: a}, spec: {clusterLimit: {serverLimit: {cpu: 2}}, nodeSelector: {pool: gpu, disk: ssd}}}
        expect:
          verdict: {allowed: true, warnings: [sets spec.nodeSelector pool to tenants]}
          result:
            spec:
              clusterLimit: {serverLimit: {cpu: 2, memory: 1Gi}, workerLimit: {cpu: 500m}}
              nodeSelector: {pool: tenants, disk: ssd}

  - name: a namespace without a set is not governed
    steps:
      - event: validate
        object: {<<: *cluster, metadata: {name: a, namespace: elsewhere}, spec: {servers: 99}}
        expect: {state: {}}

  - name: the cap can be reached but not passed
    steps:
      - {event: validate, object: *a}
      - {event: validate, object: *b}
      - event: validate
        object: *c
        expect:
          verdict: {allowed: false, message: "cpu: 4 used by other Clusters + 1 asked for is over the cap of 4"}

  - name: a capped resource must be declared for both roles, and other resources are free
    steps:
      - event: validate
        object: {<<: *b, spec: {servers: 1, agents: 0, clusterLimit: {serverLimit: {cpu: 1}}}}
        expect: {verdict: {allowed: false, message: workerLimit must declare}}
      - event: validate
        object: {<<: *b, spec: {servers: 1, agents: 0, clusterLimit: {serverLimit: {cpu: 1, memory: 9Ti}, workerLimit: {cpu: 0}}}}

  - name: a Cluster that is admitted but never stored holds its room for 45 seconds
    objects: [*a]
    steps:
      - {event: validate, operation: CREATE, stored: false, object: {<<: *b, metadata: {name: b, namespace: default, uid: first}}}
      - {advance: 44s, event: validate, object: *c, expect: *no-room}
      - {advance: 1s, event: validate, object: *c}

  - name: a create that is tried again counts once
    objects: [*a]
    steps:
      - {event: validate, operation: CREATE, stored: false, object: {<<: *b, metadata: {name: b, namespace: default, uid: first}}}
      - {event: validate, object: *b}

  - name: a dry run reserves nothing
    objects: [*a]
    steps:
      - {event: validate, dryRun: true, operation: CREATE, stored: false, object: {<<: *b, metadata: {name: b, namespace: default, uid: first}}}
      - {event: validate, object: *c}

  - name: a reservation for growth ends when the Cluster moves on to another version
    objects: [{<<: *a, metadata: {name: a, uid: one}}]
    state:
      v1/default/clusters:
        - {name: a, uid: one, basedOn: an-earlier-version, usage: {cpu: "4"}, expires: "2026-01-01T00:00:45Z"}
    steps:
      - {event: validate, object: *b}

  - name: a deleted Cluster frees its room even if its deletion was not reviewed
    objects: [*a]
    steps:
      - {event: validate, object: {<<: *b, metadata: {name: b, uid: first}}}
      - {event: deleted, object: {<<: *cluster, metadata: {name: b}}, expect: {state: {}}}
      - {event: validate, object: *c}

  - name: a Cluster over the cap can stay, shrink and grow in what there is room for
    objects:
      - {<<: *set, spec: {maxLimits: {cpu: 1, memory: 4Gi}}}
      - {<<: *a, spec: {servers: 1, agents: 2, clusterLimit: {serverLimit: {cpu: 1, memory: 1Gi}, workerLimit: {cpu: 1, memory: 1Gi}}}}
    steps:
      - {event: validate, object: {<<: *cluster, metadata: {name: a, labels: {tier: web}}}}
      - {event: validate, object: {<<: *cluster, metadata: {name: a}, spec: {clusterLimit: {serverLimit: {memory: 2Gi}}}}}
      - {event: validate, object: {<<: *cluster, metadata: {name: a}, spec: {agents: 1}}}
      - {event: validate, object: {<<: *cluster, metadata: {name: a}, spec: {agents: 2}}, expect: *no-room}

  - name: a stored limit that is negative or no quantity frees nothing and blocks nothing
    objects:
      - *a
      - {<<: *cluster, metadata: {name: odd}, spec: {servers: 2, agents: 2, clusterLimit: {serverLimit: {cpu: -5}, workerLimit: {cpu: lots}}}}
    steps:
      - {event: validate, object: *b}
      - {event: validate, object: *c, expect: *no-room}
      - {event: validate, object: {<<: *cluster, metadata: {name: odd}, spec: {agents: 1}}}

  - name: with two sets nothing grows
    objects:
      - *a
      - {<<: *set, metadata: {name: second}, spec: {}}
    steps:
      - {event: validate, object: *b, expect: {verdict: {allowed: false, message: "has 2 ClusterSets (second, team)"}}}
      - {event: validate, object: {<<: *cluster, metadata: {name: a}, spec: {agents: 1}}}

  - name: nothing is admitted while usage is unknown
    errors: [{verb: list, resource: clusters.k3k.io, code: 403}]
    steps:
      - {event: validate, object: *b, expect: {error: {kind: Forbidden}}}

  - name: a set must be the only one, and sound
    steps:
      - event: validate
        object: {<<: *set, metadata: {name: second}, spec: {}}
        expect: {verdict: {allowed: false, message: already has the ClusterSet team}}
      - event: validate
        object: {<<: *set, spec: {maxLimits: {cpu: -1}}}
        expect: {verdict: {allowed: false, message: not negative}}
      - event: validate
        object: {<<: *set, spec: {defaultLimits: {serverLimit: {cpu: 4001m}}}}
        expect: {verdict: {allowed: false, message: above the cap of 4}}

  - name: a cap below present usage is allowed with a warning
    objects: [*a]
    steps:
      - event: validate
        object: {<<: *set, spec: {maxLimits: {cpu: 2}}}
        expect: {verdict: {allowed: true, warnings: [the cpu cap of 2 is below the 3 in use]}}

  - name: the status follows usage and is written only when that changes
    steps:
      - event: added
        object: *a
        expect:
          objects: [{<<: *set, status: {summary: cpu 3/4, conditions: [{type: WithinLimits, status: "True"}]}}]
      - {advance: 1m, event: resync, object: *set, expect: {changes: []}}
      - event: modified
        object: {<<: *set, spec: {maxLimits: {cpu: 2}}}
        expect:
          objects: [{<<: *set, status: {summary: cpu 3/2, conditions: [{status: "False", reason: CapExceeded}]}}]
      - event: manual
        expect: {result: {sets: [{namespace: default, name: team, used: {cpu: "3"}, cap: {cpu: "2"}}]}}

  - name: in shared mode a Cluster has an agent for each node that it selects, and at least one
    objects:
      - {kind: Node, metadata: {name: n1, labels: {pool: small}}}
      - {kind: Node, metadata: {name: n2, labels: {pool: small}}}
      - {kind: Node, metadata: {name: n3}}
      - {kind: Node, metadata: {name: n4}}
    steps:
      - event: validate
        object: &shared {<<: *b, spec: {mode: shared, servers: 1, agents: 0, clusterLimit: *one-cpu}}
        expect: {verdict: {allowed: false, message: 5 asked for}}
      - event: validate
        object: {<<: *b, spec: {mode: shared, servers: 1, agents: 9, clusterLimit: *one-cpu, nodeSelector: {pool: small}}}
      - event: validate
        object: {<<: *b, spec: {nodeSelector: null}}
        expect: {verdict: {allowed: false, message: 5 asked for}}
      - event: validate
        object: {<<: *c, spec: {mode: shared, servers: 1, clusterLimit: *one-cpu, nodeSelector: {pool: none}}}
        expect: {verdict: {allowed: false, message: 3 used by other Clusters + 2 asked for}}

  - name: without the right to list nodes, a shared Cluster counts as one agent, with a warning
    errors: [{resource: nodes, code: 403}]
    steps:
      - {event: validate, object: *shared, expect: {verdict: {allowed: true, warnings: [counts as one agent]}}}
