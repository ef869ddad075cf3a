# As much of k3k's two resources as the clusterset chores use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.k3k.io}
spec:
  group: k3k.io
  names: {kind: Cluster, plural: clusters}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                version: {type: string}
                token: {type: string}
                mode: {type: string, enum: [shared, virtual], default: shared}
                servers: {type: integer, minimum: 1}
                agents: {type: integer, minimum: 0}
                nodeSelector: {type: object, additionalProperties: {type: string}}
                clusterLimit:
                  type: object
                  properties:
                    serverLimit: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                    workerLimit: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clustersets.k3k.io}
spec:
  group: k3k.io
  names: {kind: ClusterSet, plural: clustersets}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                maxLimits: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                defaultNodeSelector: {type: object, additionalProperties: {type: string}}
                defaultLimits:
                  type: object
                  properties:
                    serverLimit: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
                    workerLimit: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
            status:
              type: object
              properties:
                summary: {type: string}
                observedGeneration: {type: integer}
                lastUpdateTime: {type: string}
                conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
