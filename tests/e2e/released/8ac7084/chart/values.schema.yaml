$schema: http://json-schema.org/draft-07/schema#
type: object
additionalProperties: false
properties:
  chores:
    type: object
    propertyNames: {pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'}
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        enabled: {type: boolean}
        source: {type: string}
        extraPermissions:
          type: array
          items: {type: object}
        description: {type: string}
        script: {type: string}
        suspend: {type: boolean}
        dryRun: {type: boolean}
        stateName: {type: string}
        params: {type: object}
        triggers:
          type: array
          items: {type: object}
        permissions:
          type: array
          items: {type: object}
        limits: {$ref: '#/definitions/limits'}
  scripts:
    type: object
    propertyNames: {pattern: '^[-_a-zA-Z0-9][-._a-zA-Z0-9]*\.rhai$'}
    additionalProperties: {type: string}
  config:
    type: object
    additionalProperties: false
    properties:
      clusters: {type: object}
      credentials: {type: object}
      egress:
        type: array
        items: {type: string}
      caFiles:
        type: array
        items: {type: string}
      maxLimits: {$ref: '#/definitions/limits'}
      adhoc:
        type: object
        additionalProperties: false
        properties:
          permissions:
            type: array
            items: {type: object}
          limits: {$ref: '#/definitions/limits'}
  secrets:
    type: array
    items: {type: string}
    uniqueItems: true
  dryRun: {type: boolean}
  workers: {type: integer, minimum: 1}
  logFormat:
    enum: [text, json]
  extraArgs:
    type: array
    items: {type: string}
  extraEnv:
    type: array
    items: {type: object}
  image:
    type: object
    additionalProperties: false
    properties:
      repository: {type: string, minLength: 1}
      tag: {type: string}
      pullPolicy:
        enum: [Always, IfNotPresent, Never]
      pullSecrets:
        type: array
        items: {type: object}
  rbac:
    type: object
    additionalProperties: false
    properties:
      create: {type: boolean}
      extraPermissions:
        type: array
        items: {type: object}
  serviceAccount:
    type: object
    additionalProperties: false
    properties:
      annotations:
        type: object
        additionalProperties: {type: string}
  auth:
    type: object
    additionalProperties: false
    properties:
      kubernetes: {type: boolean}
      audiences:
        type: array
        items: {type: string}
      tokenSecret: {type: string}
  tls:
    type: object
    additionalProperties: false
    properties:
      secret: {type: string}
      hasCa: {type: boolean}
  webhook:
    type: object
    additionalProperties: false
    properties:
      always: {type: boolean}
      url: {type: string, pattern: '^(https://.+)?$'}
      certSecret: {type: string}
  replicas: {type: integer, minimum: 0}
  listenAddress: {type: string, minLength: 1}
  resources:
    type: object
    additionalProperties: false
    properties:
      requests: {type: object}
      limits: {type: object}
  podAnnotations:
    type: object
    additionalProperties: {type: string}
  podLabels:
    type: object
    additionalProperties: {type: string}
  priorityClassName: {type: string}
  nodeSelector:
    type: object
    additionalProperties: {type: string}
  tolerations:
    type: array
    items: {type: object}
  affinity: {type: object}
  topologySpreadConstraints:
    type: array
    items: {type: object}
  podSecurityContext: {type: object}
  podDisruptionBudget:
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
  networkPolicy:
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
      apiFrom:
        type: array
        items: {type: object}
      webhookFrom:
        type: array
        items: {type: object}
      egress:
        type: array
        items: {type: object}
  serviceMonitor:
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
      labels:
        type: object
        additionalProperties: {type: string}
      interval: {type: string}
      tlsConfig: {type: object}
  alerts:
    type: object
    additionalProperties: false
    properties:
      enabled: {type: boolean}
      labels:
        type: object
        additionalProperties: {type: string}
  global: {type: object}
definitions:
  limits:
    type: object
    additionalProperties: false
    properties:
      timeout: {type: string}
      memory:
        type: [integer, string]
        minimum: 0
      writes:
        type: [integer, string]
        minimum: 0
      deletes:
        type: [integer, string]
        minimum: 0
