cases:
  - name: only images of the mirrored registry change
    steps:
      - event: mutate
        object:
          kind: Pod
          metadata: {generateName: web-}
          spec:
            initContainers: [{name: wait, image: docker.io/library/busybox}]
            containers: [{name: app, image: "registry.example.com/web:1"}]
        expect:
          result:
            spec:
              initContainers: [{image: mirror.example.com/docker/library/busybox}]
              containers: [{image: "registry.example.com/web:1"}]

  - name: every spelling of a Docker Hub image is mirrored, in volumes too
    steps:
      - event: mutate
        object:
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - {name: a, image: "nginx:1.29"}
              - {name: b, image: team/web}
              - {name: c, image: "index.docker.io/nginx@sha256:12ab"}
              - {name: d, image: localhost/web}
              - {name: e, image: "registry:5000/web"}
            volumes: [{name: data, image: {reference: team/data}}, {name: scratch, emptyDir: {}}]
        expect:
          result:
            spec:
              containers:
                - {image: "mirror.example.com/docker/library/nginx:1.29"}
                - {image: mirror.example.com/docker/team/web}
                - {image: "mirror.example.com/docker/library/nginx@sha256:12ab"}
                - {image: localhost/web}
                - {image: "registry:5000/web"}
              volumes: [{image: {reference: mirror.example.com/docker/team/data}}, {image: null}]

  - name: an update changes only the images that it brings
    objects:
      - {kind: Pod, metadata: {name: web}, spec: {containers: [{name: a, image: nginx}, {name: b, image: redis}]}}
    steps:
      - event: mutate
        object: {kind: Pod, metadata: {name: web}, spec: {containers: [{name: a, image: nginx}, {name: b, image: "redis:8"}]}}
        expect:
          result: {spec: {containers: [{image: nginx}, {image: "mirror.example.com/docker/library/redis:8"}]}}
