// @ts-check
// The parts of the API's answers that the console reads. `/openapi.json` describes them in full.

/**
 * @typedef {ReturnType<typeof import("./dom.js").h>} Element
 * @typedef {Element | string | number | boolean | null | undefined | unknown[]} Content
 * @typedef {Record<string, string | undefined>} Query
 * @typedef {{status: Status, query: Query, draw: () => void, reload: () => Promise<void>}} App
 * @typedef {{status: number, message: string, problems?: Problem[]}} Refusal
 * @typedef {{run: string | null, pause: string | null, approve: string | null}} Refusals
 * @typedef {{file: string, line: number | null, message: string, severity: string, hint?: string}} Problem
 * @typedef {{by: string, reason: string, since: string, until?: string, all?: boolean}} Pause
 * @typedef {{deletes: number, writes: number}} Cost
 * @typedef {{cluster: string | undefined, resource: string, namespace: string | null, name: string}} ObjectRef
 * @typedef {{path: string, old?: unknown, new?: unknown}} FieldChange
 * @typedef {{method: string, url: string, status?: number, body?: unknown}} HttpChange
 * @typedef {ObjectChange | HttpChange} Change
 * @typedef {{time: string, level: string, message: string, fields?: Record<string, unknown>}} LogLine
 * @typedef {{kind: string, message: string, file: string | null, line: number | null}} RunError
 * @typedef {{start: string, writes: number, deletes: number, failures: number}} Minute
 * @typedef {{completeSince: string, storedSince: string | null, problem: string | null}} Horizon
 */

/**
 * @typedef {object} Status
 * @property {string} caller
 * @property {string} namespace
 * @property {(Pause & {chore: string | null})[]} pauses
 * @property {string | null} leadingSince
 */

/**
 * @typedef {ObjectRef & {
 *   verb: string, diff: FieldChange[], created?: boolean, uncertain?: boolean, unverified?: boolean, beyondUndo?: string
 * }} ObjectChange
 */

/**
 * @typedef {object} RunHead
 * @property {string} id
 * @property {string} chore
 * @property {string} version
 * @property {string} trigger
 * @property {string} event
 * @property {string} status
 * @property {boolean} dryRun
 * @property {string} startedAt
 * @property {string} [caller]
 * @property {string} [reason]
 * @property {ObjectRef} [object]
 * @property {RunError | null} error
 * @property {boolean} [hasRecording]
 *
 * @typedef {RunHead & {cost: Cost, changed: Change[], changeCount: number}} RunSummary
 *
 * @typedef {object} RunBody
 * @property {Change[]} changes
 * @property {LogLine[]} logs
 * @property {unknown} result
 * @property {boolean} [paused]
 * @property {number} [omittedChanges]
 * @property {Cost} [omittedCost]
 * @property {string} [expiresAt]
 * @property {{plan: string, newChanges: number[]}} [replaces]
 * @property {{at?: string, never?: string}} [retry]
 * @property {Survey} [survey]
 *
 * @typedef {RunHead & RunBody} Run
 * @typedef {{runs: number, failureCount: number, failures: {subject: string, error: RunError}[], objection: string | null}} Survey
 */

/**
 * @typedef {RunError & {trigger: string, object: ObjectRef | null, since: string, run: string, version: string, stopped: boolean}} Failure
 * @typedef {{name: string, kind: string, resource: string | null, waiting: string | null, waitingSince: string | null}} Trigger
 * @typedef {{deletes: number | null, writes: number | null, per: string, ceiling: boolean, spent: Cost | null}} Budget
 *
 * @typedef {object} Chore
 * @property {string} name
 * @property {string} state
 * @property {string} version
 * @property {boolean} dryRun
 * @property {string} health
 * @property {Failure[]} failing
 * @property {number} failingCount
 * @property {Pause | null} pause
 * @property {string[]} pending
 * @property {boolean} held
 * @property {string | null} editVersion
 * @property {Problem | null} loadError
 * @property {string | null} loadErrorSince
 * @property {{impairment: string | null, since: string | null, message: string}[]} noticeDetails
 * @property {Trigger[]} triggers
 * @property {Budget[]} budgets
 * @property {Minute[]} activity
 * @property {RunSummary | null} lastRun
 *
 * @typedef {object} Loaded
 * @property {Record<string, string>} files
 * @property {Cost} limits
 * @property {{deletes: number | null, writes: number | null, otherPerson: boolean} | null} approval
 *
 * @typedef {Chore & {loaded: Loaded | null}} ChoreDetail
 */

export {};
