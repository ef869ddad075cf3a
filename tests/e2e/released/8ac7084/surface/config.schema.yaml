$schema: http://json-schema.org/draft-07/schema#
additionalProperties: false
properties:
  adhoc:
    additionalProperties: false
    properties:
      limits:
        additionalProperties: false
        properties:
          deletes:
            anyOf:
            - {minimum: 0, type: integer}
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          memory: {type: string}
          timeout: {type: string}
          writes:
            anyOf:
            - {minimum: 0, type: integer}
            - {pattern: '\$\{params\.[^}]+\}', type: string}
        type: object
      permissions:
        items:
          oneOf:
          - additionalProperties: false
            properties:
              cluster: {type: string}
              names:
                items: {type: string}
                type: [array, string]
              namespaces:
                items: {type: string}
                type: [array, string]
              resource:
                items: {type: string}
                type: [array, string]
              verbs:
                anyOf:
                - items:
                    anyOf:
                    - enum: [get, list, watch, create, update, patch, delete]
                    - {pattern: '\$\{params\.[^}]+\}', type: string}
                  type: array
                - anyOf:
                  - enum: [get, list, watch, create, update, patch, delete]
                  - {pattern: '\$\{params\.[^}]+\}', type: string}
            required: [resource]
            type: object
          - additionalProperties: false
            properties:
              credential: {type: string}
              methods:
                anyOf:
                - items:
                    anyOf:
                    - enum: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS]
                    - {pattern: '\$\{params\.[^}]+\}', type: string}
                  type: array
                - anyOf:
                  - enum: [GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS]
                  - {pattern: '\$\{params\.[^}]+\}', type: string}
              url:
                items: {type: string}
                type: [array, string]
            required: [url]
            type: object
        type: array
    type: object
  caFiles:
    items: {type: string}
    type: [array, string]
  clusters:
    additionalProperties:
      additionalProperties: false
      properties:
        context: {type: string}
        kubeconfig: {type: string}
      type: object
    type: object
  credentials:
    additionalProperties:
      additionalProperties: false
      properties:
        bearerFile: {type: string}
        for: {type: string}
        oauth2:
          additionalProperties: false
          properties:
            clientId: {type: string}
            clientSecretFile: {type: string}
            scopes:
              items: {type: string}
              type: [array, string]
            tokenUrl: {type: string}
          type: object
      type: object
    type: object
  egress:
    items: {type: string}
    type: [array, string]
  maxLimits:
    additionalProperties: false
    properties:
      deletes:
        anyOf:
        - {minimum: 0, type: integer}
        - {pattern: '\$\{params\.[^}]+\}', type: string}
      memory: {type: string}
      timeout: {type: string}
      writes:
        anyOf:
        - {minimum: 0, type: integer}
        - {pattern: '\$\{params\.[^}]+\}', type: string}
    type: object
type: object
