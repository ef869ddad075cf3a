apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: runtimes.infrastructuremanager.kyma-project.io}
spec:
  group: infrastructuremanager.kyma-project.io
  scope: Namespaced
  names: {kind: Runtime, plural: runtimes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              required: [state]
              properties:
                state: {type: string, enum: [Pending, Ready, Terminating, Failed]}
                provisioningCompleted: {type: boolean}
                conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
