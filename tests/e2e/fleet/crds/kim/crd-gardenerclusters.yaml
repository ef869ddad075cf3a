apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gardenerclusters.infrastructuremanager.kyma-project.io}
spec:
  group: infrastructuremanager.kyma-project.io
  scope: Namespaced
  names: {kind: GardenerCluster, plural: gardenerclusters}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [kubeconfig, shoot]
              properties:
                shoot: {type: object, required: [name], properties: {name: {type: string}}}
                kubeconfig:
                  type: object
                  required: [secret]
                  properties:
                    secret:
                      type: object
                      required: [key, name, namespace]
                      properties: {key: {type: string}, name: {type: string}, namespace: {type: string}}
