description: Have new Pods pull their images from a mirror
params: {from: docker.io/, to: mirror.example.com/docker/}
triggers:
  - mutate: pods
    operations: [CREATE]
    failurePolicy: Ignore # A Pod with its own image is better than no Pod.
