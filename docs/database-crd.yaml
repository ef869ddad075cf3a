apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: databases, kind: Database}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [sizeGi]
              properties:
                sizeGi: {type: integer, minimum: 1, maximum: 1000000}
    - name: v2
      served: false # Until the chore is active.
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [storage]
              properties:
                storage:
                  type: object
                  required: [size]
                  properties:
                    size: {type: string, pattern: "^[1-9][0-9]{0,5}(Mi|Gi)$"}
                    class: {type: string}
