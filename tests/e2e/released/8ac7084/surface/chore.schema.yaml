$schema: http://json-schema.org/draft-07/schema#
additionalProperties: false
properties:
  description: {type: string}
  dryRun:
    anyOf:
    - {type: boolean}
    - enum: ['yes', 'no']
    - {pattern: '\$\{params\.[^}]+\}', type: string}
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
  params: {type: object}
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
  script: {type: string}
  stateName: {type: string}
  suspend:
    anyOf:
    - {type: boolean}
    - enum: ['yes', 'no']
    - {pattern: '\$\{params\.[^}]+\}', type: string}
  triggers:
    items:
      oneOf:
      - additionalProperties: false
        properties:
          catchUpWithin: {type: string}
          cron: {type: string}
          name: {type: string}
          retries:
            anyOf:
            - {minimum: 0, type: integer}
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          timeZone: {type: string}
        required: [cron]
        type: object
      - additionalProperties: false
        properties:
          name: {type: string}
          retries:
            anyOf:
            - {minimum: 0, type: integer}
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          startup:
            anyOf:
            - {type: boolean}
            - enum: ['yes', 'no']
            - {pattern: '\$\{params\.[^}]+\}', type: string}
        required: [startup]
        type: object
      - additionalProperties: false
        properties:
          cluster: {type: string}
          coalesce:
            anyOf:
            - {type: boolean}
            - enum: ['yes', 'no']
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          events:
            anyOf:
            - items:
                anyOf:
                - enum: [added, modified, deleted, unmatched, resync, finalize]
                - {pattern: '\$\{params\.[^}]+\}', type: string}
              type: array
            - anyOf:
              - enum: [added, modified, deleted, unmatched, resync, finalize]
              - {pattern: '\$\{params\.[^}]+\}', type: string}
          fieldSelector: {type: string}
          finalizer:
            anyOf:
            - {type: boolean}
            - enum: ['yes', 'no']
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          labelSelector: {type: string}
          metadataOnly:
            anyOf:
            - {type: boolean}
            - enum: ['yes', 'no']
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          name: {type: string}
          namespace:
            items: {type: string}
            type: [array, string]
          ownWrites:
            anyOf:
            - {type: boolean}
            - enum: ['yes', 'no']
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          resync: {type: string}
          watch:
            items: {type: string}
            type: [array, string]
        required: [watch]
        type: object
      - additionalProperties: false
        properties:
          failurePolicy:
            anyOf:
            - items:
                anyOf:
                - enum: [Fail, Ignore]
                - {pattern: '\$\{params\.[^}]+\}', type: string}
              type: array
            - anyOf:
              - enum: [Fail, Ignore]
              - {pattern: '\$\{params\.[^}]+\}', type: string}
          includeSystem:
            anyOf:
            - {type: boolean}
            - enum: ['yes', 'no']
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          name: {type: string}
          namespaceSelector: {type: string}
          objectSelector: {type: string}
          operations:
            anyOf:
            - items:
                anyOf:
                - enum: [CREATE, UPDATE, DELETE]
                - {pattern: '\$\{params\.[^}]+\}', type: string}
              type: array
            - anyOf:
              - enum: [CREATE, UPDATE, DELETE]
              - {pattern: '\$\{params\.[^}]+\}', type: string}
          timeout: {type: string}
          validate: {type: string}
        required: [validate]
        type: object
      - additionalProperties: false
        properties:
          failurePolicy:
            anyOf:
            - items:
                anyOf:
                - enum: [Fail, Ignore]
                - {pattern: '\$\{params\.[^}]+\}', type: string}
              type: array
            - anyOf:
              - enum: [Fail, Ignore]
              - {pattern: '\$\{params\.[^}]+\}', type: string}
          includeSystem:
            anyOf:
            - {type: boolean}
            - enum: ['yes', 'no']
            - {pattern: '\$\{params\.[^}]+\}', type: string}
          mutate: {type: string}
          name: {type: string}
          namespaceSelector: {type: string}
          objectSelector: {type: string}
          operations:
            anyOf:
            - items:
                anyOf:
                - enum: [CREATE, UPDATE, DELETE]
                - {pattern: '\$\{params\.[^}]+\}', type: string}
              type: array
            - anyOf:
              - enum: [CREATE, UPDATE, DELETE]
              - {pattern: '\$\{params\.[^}]+\}', type: string}
          timeout: {type: string}
        required: [mutate]
        type: object
    type: array
type: object
