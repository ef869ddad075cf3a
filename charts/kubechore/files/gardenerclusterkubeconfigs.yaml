# What the chore `migrate` moves GardenerClusters to: the same group, version and spec under a new name.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gardenerclusterkubeconfigs.infrastructuremanager.kyma-project.io
spec:
  group: infrastructuremanager.kyma-project.io
  scope: Namespaced
  names:
    kind: GardenerClusterKubeconfig
    listKind: GardenerClusterKubeconfigList
    plural: gardenerclusterkubeconfigs
    singular: gardenerclusterkubeconfig
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Shoot, type: string, jsonPath: .spec.shoot.name}
        - {name: Secret, type: string, jsonPath: .spec.kubeconfig.secret.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Asks for the kubeconfig of a Shoot to be kept in a Secret.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [kubeconfig, shoot]
              properties:
                shoot:
                  description: The Shoot that the kubeconfig opens.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                kubeconfig:
                  type: object
                  required: [secret]
                  properties:
                    secret:
                      description: Where the kubeconfig is kept.
                      type: object
                      required: [key, name, namespace]
                      properties:
                        key: {type: string}
                        name: {type: string}
                        namespace: {type: string}
            status:
              description: Belongs to the controller of this kind. The migration leaves it empty.
              type: object
              properties:
                state: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [lastTransitionTime, message, reason, status, type]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
