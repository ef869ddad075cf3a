description: Have Pods pull their images from a mirror
params: {from: docker.io/, to: mirror.example.com/docker/}
triggers:
  # A Pod with its own image is better than no Pod.
  - {mutate: pods, failurePolicy: Ignore}
  - {mutate: pods/ephemeralcontainers, operations: [UPDATE], failurePolicy: Ignore}
