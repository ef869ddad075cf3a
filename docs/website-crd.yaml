apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: websites.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: websites, kind: Website}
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
            spec:
              type: object
              required: [html]
              properties:
                html: {type: string}
                image: {type: string}
                replicas: {type: integer, minimum: 0}
                expose: {type: boolean}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
