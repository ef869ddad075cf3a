anchors:
  - &server-labels {cluster: dev, role: server}
  - &server {apiVersion: v1, kind: Pod, metadata: {name: a, labels: *server-labels}, spec: {containers: [{name: k3s}]}}
  - &repel-servers {labelSelector: {matchLabels: *server-labels}, topologyKey: kubernetes.io/hostname}

defaults:
  resources:
    - {name: clusters.v1alpha1.k3k.io, kind: Cluster}
  objects:
    - apiVersion: k3k.io/v1alpha1
      kind: Cluster
      metadata: {name: dev}
      spec:
        clusterLimit: {serverLimit: {cpu: 2, example.com/gpu: 2}, workerLimit: {cpu: 500m}}
        nodeSelector: {pool: tenants}

cases:
  - name: a server gets the server limits and repels servers
    steps:
      - event: mutate
        object: *server
        expect:
          result:
            spec:
              containers: [{resources: {limits: {cpu: 2, example.com/gpu: 2}}}]
              nodeSelector: {pool: tenants}
              affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [*repel-servers]}}

  - name: an agent gets the worker limits and repels only agents
    steps:
      - event: mutate
        object: {<<: *server, metadata: {name: a, labels: {cluster: dev, type: agent}}}
        expect:
          result:
            spec:
              containers: [{resources: {limits: {cpu: 500m, example.com/gpu: null}}}]
              affinity:
                podAntiAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - labelSelector: {matchLabels: {cluster: dev, type: agent, role: null}}

  - name: requests are made to fit, and a sidecar is bounded but gets no device
    steps:
      - event: mutate
        object:
          <<: *server
          spec:
            containers:
              - {name: k3s, resources: {requests: {cpu: 8, example.com/gpu: 1}, limits: {cpu: 8}}}
              - {name: modest, resources: {limits: {cpu: 100m}}}
              - {name: unbounded}
        expect:
          result:
            spec:
              containers:
                - resources: {requests: {cpu: 2, example.com/gpu: 2}, limits: {cpu: 2}}
                - resources: {limits: {cpu: 100m, example.com/gpu: null}}
                - resources: {limits: {cpu: 2, example.com/gpu: null}}

  - name: other rules of affinity stay, and ours is not added twice
    steps:
      - event: mutate
        object:
          <<: *server
          spec:
            containers: [{name: k3s}]
            affinity: &rules
              podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}, *repel-servers]}
        expect: {result: {spec: {affinity: *rules}}}

  - name: spreading can be a preference
    params: {antiAffinity: preferred}
    steps:
      - event: mutate
        object: *server
        expect:
          result:
            spec:
              affinity:
                podAntiAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution: null
                  preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: *repel-servers}]

  - name: a Cluster in another namespace is no such Cluster
    steps:
      - event: mutate
        object: {<<: *server, metadata: {name: a, namespace: elsewhere, labels: *server-labels}}
        expect: {result: null}

  - name: a Pod is not let through unlimited because its Cluster can't be read
    errors: [{resource: clusters.k3k.io, code: 403}]
    steps:
      - {event: mutate, object: *server, expect: {error: {kind: Forbidden}}}
