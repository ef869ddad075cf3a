defaults:
  objects:
    - {kind: Namespace, metadata: {name: shop, labels: {example.com/team: sales}}}
cases:
  - name: a team's namespace gets its three parts, once
    steps:
      - event: added
        object: shop
        expect:
          objects:
            - {kind: ResourceQuota, metadata: {name: team, namespace: shop}, spec: {hard: {requests.cpu: "8"}}}
            - {kind: NetworkPolicy, metadata: {name: team, namespace: shop}, spec: {policyTypes: [Ingress]}}
            - {kind: RoleBinding, metadata: {name: team-edit, namespace: shop}, subjects: [{name: sales}]}
      - {event: resync, object: shop, expect: {changes: []}}

  - name: a deleted quota comes back, and a new team takes the binding over
    steps:
      - {event: added, object: shop}
      - delete: [{kind: ResourceQuota, metadata: {name: team, namespace: shop}}]
        event: child
        object: shop
        expect: {changes: [{resource: resourcequotas, name: team}]}
      - event: modified
        object: {kind: Namespace, metadata: {name: shop, labels: {example.com/team: support}}}
        expect:
          objects: [{kind: RoleBinding, metadata: {name: team-edit, namespace: shop}, subjects: [{name: support}]}]
