$schema: http://json-schema.org/draft-07/schema#
additionalProperties: false
definitions:
  ApiError:
    additionalProperties: false
    properties:
      cluster: {type: string}
      code: {format: uint16, maximum: 65535, minimum: 0, type: integer}
      message:
        type: [string, 'null']
      name:
        type: [string, 'null']
      namespace:
        type: [string, 'null']
      resource: {type: string}
      times:
        format: uint32
        minimum: 0
        type: [integer, 'null']
      verb:
        type: [string, 'null']
    required: [resource, code]
    type: object
  CannedReply:
    additionalProperties: false
    properties:
      body:
        type: [string, 'null']
      error:
        type: [string, 'null']
      headers:
        additionalProperties: {type: string}
        type: object
      json: true
      method:
        type: [string, 'null']
      status:
        format: uint16
        maximum: 65535
        minimum: 0
        type: [integer, 'null']
      times:
        format: uint32
        minimum: 0
        type: [integer, 'null']
      url: {type: string}
    required: [url]
    type: object
  Case:
    additionalProperties: false
    properties:
      chore:
        type: [string, 'null']
      clusters:
        additionalProperties: {$ref: '#/definitions/ClusterContent'}
        type: object
      dryRun:
        type: [boolean, 'null']
      errors:
        items: {$ref: '#/definitions/ApiError'}
        type: array
      http:
        items: {$ref: '#/definitions/CannedReply'}
        type: array
      name: {default: '', type: string}
      objects:
        items: {additionalProperties: true, type: object}
        type: array
      params: {additionalProperties: true, type: object}
      resources:
        items: {$ref: '#/definitions/CustomResource'}
        type: array
      state: {additionalProperties: true, type: object}
      steps:
        default: []
        items: {$ref: '#/definitions/Step'}
        type: array
      time:
        type: [string, 'null']
    type: object
  ClusterContent:
    additionalProperties: false
    properties:
      objects:
        items: {additionalProperties: true, type: object}
        type: array
      resources:
        items: {$ref: '#/definitions/CustomResource'}
        type: array
    type: object
  CustomResource:
    additionalProperties: false
    properties:
      kind: {type: string}
      name: {type: string}
      namespaced:
        type: [boolean, 'null']
      status:
        type: [boolean, 'null']
    required: [name, kind]
    type: object
  ErrorKind:
    oneOf:
    - enum: [NotFound, AlreadyExists, Conflict, Invalid, Unavailable, Timeout, MemoryLimit, LimitExceeded, Script]
      type: string
    - {const: Denied, type: string}
    - {const: Forbidden, type: string}
  EventType:
    enum: [cron, startup, http, manual, added, modified, deleted, unmatched, resync, finalize, validate, mutate]
    type: string
  Expect:
    additionalProperties: false
    properties:
      absent:
        items: {additionalProperties: true, type: object}
        type: array
      changes:
        items: {$ref: '#/definitions/ExpectedChange'}
        type: [array, 'null']
      error:
        anyOf:
        - {$ref: '#/definitions/ExpectedError'}
        - {type: 'null'}
      logs:
        items: {type: string}
        type: array
      objects:
        items: {additionalProperties: true, type: object}
        type: array
      requests:
        items: {$ref: '#/definitions/ExpectedRequest'}
        type: [array, 'null']
      requeue: {}
      result: {}
      state:
        additionalProperties: true
        type: [object, 'null']
      status:
        anyOf:
        - {$ref: '#/definitions/RunStatus'}
        - {type: 'null'}
      verdict:
        anyOf:
        - {$ref: '#/definitions/ExpectedVerdict'}
        - {type: 'null'}
    type: object
  ExpectedChange:
    additionalProperties: false
    properties:
      body: true
      cluster:
        type: [string, 'null']
      diff:
        additionalProperties: true
        type: [object, 'null']
      method:
        type: [string, 'null']
      name:
        type: [string, 'null']
      namespace:
        type: [string, 'null']
      resource:
        type: [string, 'null']
      url:
        type: [string, 'null']
      verb:
        type: [string, 'null']
    type: object
  ExpectedError:
    additionalProperties: false
    properties:
      file:
        type: [string, 'null']
      kind:
        anyOf:
        - {$ref: '#/definitions/ErrorKind'}
        - {type: 'null'}
      line:
        format: uint32
        minimum: 0
        type: [integer, 'null']
      message:
        type: [string, 'null']
    type: object
  ExpectedRequest:
    additionalProperties: false
    properties:
      body: {}
      headers:
        additionalProperties: true
        type: [object, 'null']
      method:
        type: [string, 'null']
      url:
        type: [string, 'null']
    type: object
  ExpectedVerdict:
    additionalProperties: false
    properties:
      allowed:
        type: [boolean, 'null']
      message:
        type: [string, 'null']
      warnings:
        items: {type: string}
        type: [array, 'null']
    type: object
  RunStatus:
    enum: [running, succeeded, failed, skipped]
    type: string
  Step:
    additionalProperties: false
    properties:
      advance:
        type: [string, 'null']
      apply:
        items: {additionalProperties: true, type: object}
        type: array
      attempt:
        format: uint32
        minimum: 0
        type: [integer, 'null']
      body: {}
      cluster:
        type: [string, 'null']
      delete:
        items: {additionalProperties: true, type: object}
        type: array
      dryRun:
        type: [boolean, 'null']
      errors:
        items: {$ref: '#/definitions/ApiError'}
        type: [array, 'null']
      event:
        anyOf:
        - {$ref: '#/definitions/EventType'}
        - {type: 'null'}
      expect: {$ref: '#/definitions/Expect'}
      http:
        items: {$ref: '#/definitions/CannedReply'}
        type: [array, 'null']
      initial:
        type: [boolean, 'null']
      now:
        items: {type: string}
        type: array
      object: {}
      observedAt:
        type: [string, 'null']
      old:
        additionalProperties: true
        type: [object, 'null']
      operation:
        type: [string, 'null']
      relisted:
        type: [boolean, 'null']
      scheduledAt:
        type: [string, 'null']
      stored:
        type: [boolean, 'null']
      time:
        type: [string, 'null']
      trigger:
        type: [string, 'null']
      user:
        additionalProperties: true
        type: [object, 'null']
    type: object
properties:
  anchors: {}
  cases:
    default: []
    items: {$ref: '#/definitions/Case'}
    type: array
  defaults:
    allOf:
    - {$ref: '#/definitions/Case'}
  version:
    default: null
    format: uint32
    minimum: 0
    type: [integer, 'null']
type: object
