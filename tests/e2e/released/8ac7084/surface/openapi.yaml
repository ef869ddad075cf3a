components:
  schemas:
    Change:
      oneOf:
      - {$ref: '#/components/schemas/ObjectChange'}
      - {$ref: '#/components/schemas/HttpChange'}
    ChoreDetail:
      allOf:
      - {$ref: '#/components/schemas/ChoreStatus'}
      - properties:
          brokenFiles:
            additionalProperties: {type: string}
            propertyNames: {type: string}
            type: object
          loaded:
            oneOf:
            - {$ref: '#/components/schemas/LoadedChore'}
            - {type: 'null'}
          mayRun: {type: boolean}
        required: [brokenFiles, mayRun]
        type: object
    ChoreState:
      enum: [active, suspended, waiting, invalid]
      type: string
    ChoreStatus:
      properties:
        description: {type: string}
        dryRun: {type: boolean}
        lastRun:
          oneOf:
          - {$ref: '#/components/schemas/RunSummary'}
          - {type: 'null'}
        loadError:
          oneOf:
          - {$ref: '#/components/schemas/Diagnostic'}
          - {type: 'null'}
        name: {type: string}
        nextRun:
          type: [string, 'null']
        notices:
          items: {type: string}
          type: array
        problems:
          items: {$ref: '#/components/schemas/Diagnostic'}
          type: array
        reason:
          type: [string, 'null']
        recent:
          items: {$ref: '#/components/schemas/Outcome'}
          type: array
        state: {$ref: '#/components/schemas/ChoreState'}
        triggers:
          items: {$ref: '#/components/schemas/TriggerStatus'}
          type: array
        version:
          type: [string, 'null']
      required: [name, description, state, problems, notices, dryRun, triggers, recent]
      type: object
    DaemonStatus:
      properties:
        adhoc:
          oneOf:
          - {$ref: '#/components/schemas/Sandbox'}
          - {type: 'null'}
        caller: {type: string}
        dryRun: {type: boolean}
        identity: {type: string}
        leader:
          type: [string, 'null']
        mayEval: {type: boolean}
        namespace: {type: string}
        notReady:
          type: [string, 'null']
        problems:
          items: {$ref: '#/components/schemas/Diagnostic'}
          type: array
        time: {type: string}
        version: {type: string}
      required: [version, time, namespace, identity, dryRun, problems, caller, mayEval]
      type: object
    Diagnostic:
      properties:
        column:
          format: int32
          minimum: 0
          type: [integer, 'null']
        file: {type: string}
        hint:
          type: [string, 'null']
        line:
          format: int32
          minimum: 0
          type: [integer, 'null']
        message: {type: string}
        severity: {$ref: '#/components/schemas/Severity'}
      required: [severity, file, message]
      type: object
    ErrorBody:
      properties:
        error: {$ref: '#/components/schemas/ErrorDetail'}
      required: [error]
      type: object
    ErrorDetail:
      properties:
        kind: {type: string}
        message: {type: string}
        problems:
          items: {$ref: '#/components/schemas/Diagnostic'}
          type: array
      required: [kind, message]
      type: object
    ErrorKind:
      enum: [Denied, Forbidden, NotFound, AlreadyExists, Conflict, Invalid, Unavailable, Timeout, MemoryLimit, LimitExceeded,
        Script]
      type: string
    EventType:
      enum: [cron, startup, http, manual, added, modified, deleted, unmatched, resync, finalize, validate, mutate]
      type: string
    FieldChange:
      properties:
        new: {}
        old: {}
        path: {type: string}
      required: [path]
      type: object
    Frame:
      properties:
        file: {type: string}
        function: {type: string}
        line:
          format: int32
          minimum: 0
          type: [integer, 'null']
      required: [function, file]
      type: object
    HttpChange:
      properties:
        body: {}
        method: {type: string}
        status:
          format: int32
          minimum: 0
          type: [integer, 'null']
        url: {type: string}
      required: [method, url]
      type: object
    List_ChoreStatus:
      properties:
        items:
          items:
            properties:
              description: {type: string}
              dryRun: {type: boolean}
              lastRun:
                oneOf:
                - {$ref: '#/components/schemas/RunSummary'}
                - {type: 'null'}
              loadError:
                oneOf:
                - {$ref: '#/components/schemas/Diagnostic'}
                - {type: 'null'}
              name: {type: string}
              nextRun:
                type: [string, 'null']
              notices:
                items: {type: string}
                type: array
              problems:
                items: {$ref: '#/components/schemas/Diagnostic'}
                type: array
              reason:
                type: [string, 'null']
              recent:
                items: {$ref: '#/components/schemas/Outcome'}
                type: array
              state: {$ref: '#/components/schemas/ChoreState'}
              triggers:
                items: {$ref: '#/components/schemas/TriggerStatus'}
                type: array
              version:
                type: [string, 'null']
            required: [name, description, state, problems, notices, dryRun, triggers, recent]
            type: object
          type: array
      required: [items]
      type: object
    List_RunRecord:
      properties:
        items:
          items:
            properties:
              attempt: {format: int32, minimum: 0, type: integer}
              caller:
                type: [string, 'null']
              changes:
                items: {$ref: '#/components/schemas/Change'}
                type: array
              chore: {type: string}
              dryRun: {type: boolean}
              durationMs: {format: int64, minimum: 0, type: integer}
              error:
                oneOf:
                - {$ref: '#/components/schemas/RunError'}
                - {type: 'null'}
              event: {$ref: '#/components/schemas/EventType'}
              hasRecording: {type: boolean}
              id: {type: string}
              logs:
                items: {$ref: '#/components/schemas/LogLine'}
                type: array
              object:
                oneOf:
                - {$ref: '#/components/schemas/ObjectRef'}
                - {type: 'null'}
              reason:
                type: [string, 'null']
              requeueAfterMs:
                format: int64
                minimum: 0
                type: [integer, 'null']
              result: {}
              scheduledAt:
                type: [string, 'null']
              startedAt: {type: string}
              status: {$ref: '#/components/schemas/RunStatus'}
              trigger: {type: string}
              truncated: {type: boolean}
              verdict:
                oneOf:
                - {$ref: '#/components/schemas/Verdict'}
                - {type: 'null'}
              version: {type: string}
            required: [id, chore, version, trigger, event, attempt, status, dryRun, startedAt, durationMs, result, logs,
              changes]
            type: object
          type: array
      required: [items]
      type: object
    LoadedChore:
      allOf:
      - {$ref: '#/components/schemas/Sandbox'}
      - properties:
          files:
            additionalProperties: {type: string}
            propertyNames: {type: string}
            type: object
          params: {type: object}
          script: {type: string}
          slots:
            items: {type: string}
            type: array
          stateName: {type: string}
        required: [script, files, params, stateName, slots]
        type: object
    LogLevel:
      enum: [info, warn, error]
      type: string
    LogLine:
      properties:
        fields: {type: object}
        level: {$ref: '#/components/schemas/LogLevel'}
        message: {type: string}
        time: {type: string}
      required: [time, level, message]
      type: object
    Need:
      properties:
        subresource:
          type: [string, 'null']
        verb: {type: string}
      required: [verb]
      type: object
    ObjectChange:
      allOf:
      - {$ref: '#/components/schemas/ObjectRef'}
      - properties:
          created: {type: boolean}
          diff:
            items: {$ref: '#/components/schemas/FieldChange'}
            type: array
          uncertain: {type: boolean}
          unverified: {type: boolean}
          verb: {type: string}
        required: [verb, diff]
        type: object
    ObjectRef:
      properties:
        cluster: {type: string}
        name: {type: string}
        namespace:
          type: [string, 'null']
        resource: {type: string}
      required: [resource, name]
      type: object
    Outcome:
      properties:
        durationMs: {format: int64, minimum: 0, type: integer}
        id: {type: string}
        startedAt: {type: string}
        status: {$ref: '#/components/schemas/RunStatus'}
      required: [id, status, startedAt, durationMs]
      type: object
    RunError:
      properties:
        file:
          type: [string, 'null']
        kind: {$ref: '#/components/schemas/ErrorKind'}
        line:
          format: int32
          minimum: 0
          type: [integer, 'null']
        message: {type: string}
        source:
          type: [string, 'null']
        stack:
          items: {$ref: '#/components/schemas/Frame'}
          type: array
      required: [kind, message]
      type: object
    RunLimits:
      properties:
        deletes: {format: int64, minimum: 0, type: integer}
        memoryBytes: {format: int64, minimum: 0, type: integer}
        timeout: {type: string}
        writes: {format: int64, minimum: 0, type: integer}
      required: [timeout, memoryBytes, writes, deletes]
      type: object
    RunRecord:
      properties:
        attempt: {format: int32, minimum: 0, type: integer}
        caller:
          type: [string, 'null']
        changes:
          items: {$ref: '#/components/schemas/Change'}
          type: array
        chore: {type: string}
        dryRun: {type: boolean}
        durationMs: {format: int64, minimum: 0, type: integer}
        error:
          oneOf:
          - {$ref: '#/components/schemas/RunError'}
          - {type: 'null'}
        event: {$ref: '#/components/schemas/EventType'}
        hasRecording: {type: boolean}
        id: {type: string}
        logs:
          items: {$ref: '#/components/schemas/LogLine'}
          type: array
        object:
          oneOf:
          - {$ref: '#/components/schemas/ObjectRef'}
          - {type: 'null'}
        reason:
          type: [string, 'null']
        requeueAfterMs:
          format: int64
          minimum: 0
          type: [integer, 'null']
        result: {}
        scheduledAt:
          type: [string, 'null']
        startedAt: {type: string}
        status: {$ref: '#/components/schemas/RunStatus'}
        trigger: {type: string}
        truncated: {type: boolean}
        verdict:
          oneOf:
          - {$ref: '#/components/schemas/Verdict'}
          - {type: 'null'}
        version: {type: string}
      required: [id, chore, version, trigger, event, attempt, status, dryRun, startedAt, durationMs, result, logs, changes]
      type: object
    RunStatus:
      enum: [running, succeeded, failed, skipped]
      type: string
    RunSummary:
      allOf:
      - {$ref: '#/components/schemas/Outcome'}
      - properties:
          attempt: {format: int32, minimum: 0, type: integer}
          caller:
            type: [string, 'null']
          changeCount: {minimum: 0, type: integer}
          chore: {type: string}
          denial:
            type: [string, 'null']
          dryRun: {type: boolean}
          error:
            oneOf:
            - {$ref: '#/components/schemas/RunError'}
            - {type: 'null'}
          event: {$ref: '#/components/schemas/EventType'}
          hasRecording: {type: boolean}
          object:
            oneOf:
            - {$ref: '#/components/schemas/ObjectRef'}
            - {type: 'null'}
          reason:
            type: [string, 'null']
          trigger: {type: string}
          version: {type: string}
        required: [chore, version, trigger, event, attempt, dryRun, changeCount, hasRecording]
        type: object
    Sandbox:
      properties:
        limits: {$ref: '#/components/schemas/RunLimits'}
        permissions: {type: object}
      required: [permissions, limits]
      type: object
    Severity:
      enum: [error, warning]
      type: string
    TriggerHealth:
      properties:
        lastEvent:
          type: [string, 'null']
        objects:
          minimum: 0
          type: [integer, 'null']
        waiting:
          type: [string, 'null']
      type: object
    TriggerStatus:
      allOf:
      - {$ref: '#/components/schemas/TriggerHealth'}
      - properties:
          description: {type: string}
          kind: {type: string}
          name: {type: string}
        required: [name, kind, description]
        type: object
    Update:
      oneOf:
      - properties:
          run: {$ref: '#/components/schemas/RunRecord'}
          type:
            enum: [run]
            type: string
        required: [run, type]
        type: object
      - properties:
          run: {$ref: '#/components/schemas/RunSummary'}
          type:
            enum: [summary]
            type: string
        required: [run, type]
        type: object
      - properties:
          type:
            enum: [reload]
            type: string
        required: [type]
        type: object
      - properties:
          count: {format: int64, minimum: 0, type: integer}
          type:
            enum: [missed]
            type: string
        required: [count, type]
        type: object
      - properties:
          type:
            enum: [ping]
            type: string
        required: [type]
        type: object
    Verdict:
      properties:
        allowed: {type: boolean}
        diff:
          items: {$ref: '#/components/schemas/FieldChange'}
          type: array
        message:
          type: [string, 'null']
        warnings:
          items: {type: string}
          type: array
      required: [allowed]
      type: object
  securitySchemes:
    bearer: {scheme: bearer, type: http}
info:
  license: {identifier: Apache-2.0, name: Apache-2.0}
  version: 0.1.0
openapi: 3.1.0
paths:
  /healthz:
    get:
      responses:
        '200':
          content:
            text/plain:
              schema: {type: string}
        '503':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
      security:
      - {}
  /metrics:
    get:
      responses:
        '200':
          content:
            application/openmetrics-text:
              schema: {type: string}
      security:
      - {}
  /readyz:
    get:
      responses:
        '200':
          content:
            text/plain:
              schema: {type: string}
        '503':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
      security:
      - {}
  /v1/chores:
    get:
      responses:
        '200':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/List_ChoreStatus'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/chores/{name}:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema: {type: string}
      responses:
        '200':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ChoreDetail'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/chores/{name}/run:
    post:
      parameters:
      - in: path
        name: name
        required: true
        schema: {type: string}
      - in: query
        name: dryRun
        required: false
        schema: {type: boolean}
      - in: query
        name: wait
        required: false
        schema: {type: boolean}
      requestBody:
        content:
          application/json:
            schema: {}
      responses:
        '200':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RunRecord'}
        '202':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RunRecord'}
        '422':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RunRecord'}
        '429':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/eval:
    post:
      parameters:
      - in: query
        name: dryRun
        required: false
        schema: {type: boolean}
      - in: query
        name: wait
        required: false
        schema: {type: boolean}
      requestBody:
        content:
          text/plain:
            schema: {type: string}
        required: true
      responses:
        '200':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RunRecord'}
        '202':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RunRecord'}
        '403':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
        '422':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RunRecord'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/reference:
    get:
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  items:
                    items:
                      properties:
                        description: {type: string}
                        example: {type: string}
                        name: {type: string}
                        needs:
                          items: {$ref: '#/components/schemas/Need'}
                          type: array
                        result: {type: string}
                        section: {type: string}
                        signature: {type: string}
                      required: [section, name, signature, description, needs, example, result]
                      type: object
                    type: array
                required: [items]
                type: object
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/runs:
    get:
      parameters:
      - in: query
        name: chore
        required: false
        schema: {type: string}
      - in: query
        name: status
        required: false
        schema: {$ref: '#/components/schemas/RunStatus'}
      - in: query
        name: limit
        required: false
        schema: {minimum: 0, type: integer}
      - in: query
        name: summary
        required: false
        schema: {type: boolean}
      responses:
        '200':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/List_RunRecord'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/runs/{id}:
    get:
      parameters:
      - in: path
        name: id
        required: true
        schema: {type: string}
      responses:
        '200':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RunRecord'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/runs/{id}/recording:
    get:
      parameters:
      - in: path
        name: id
        required: true
        schema: {type: string}
      responses:
        '200':
          content:
            application/yaml:
              schema: {type: string}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/status:
    get:
      responses:
        '200':
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DaemonStatus'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
  /v1/stream:
    get:
      parameters:
      - in: query
        name: chore
        required: false
        schema: {type: string}
      - in: query
        name: status
        required: false
        schema: {$ref: '#/components/schemas/RunStatus'}
      - in: query
        name: summary
        required: false
        schema: {type: boolean}
      responses:
        '200':
          content:
            application/x-ndjson:
              schema: {$ref: '#/components/schemas/Update'}
        default:
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ErrorBody'}
security:
- bearer: []
