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
