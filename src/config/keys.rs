//! The keys of chore files and the config. The reader and the JSON Schemas both work from these tables.

use serde_json::{Map, Value, json};

pub struct Key {
    pub name: &'static str,
    shape: Shape,
    doc: &'static str,
}

pub type Keys = &'static [Key];

enum Shape {
    Text,
    /// A list, or its only item.
    Texts,
    /// As `Texts`, from a fixed set.
    Words(&'static [&'static str]),
    Flag,
    Count,
    AnyMap,
    /// Texts under names that the user chooses.
    TextMap,
    Section(Keys),
    /// One of these words, or a flag.
    Choice(&'static [&'static str]),
    /// A section, or one of these words, or a flag.
    SectionOr(Keys, &'static [&'static str]),
    /// Sections under names that the user chooses.
    Named(Keys),
    /// A list of sections, each of the kind that its first key names.
    ListOf(&'static [Keys]),
}

use Shape::{AnyMap, Choice, Count, Flag, ListOf, Named, Section, SectionOr, Text, TextMap, Texts, Words};

const fn key(name: &'static str, shape: Shape, doc: &'static str) -> Key {
    Key { name, shape, doc }
}

pub const VERBS: &[&str] = &["get", "list", "watch", "create", "update", "patch", "delete"];
pub const METHODS: &[&str] = &["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
pub const EVENTS: &[&str] = &["added", "modified", "deleted", "unmatched", "resync", "finalize", "child"];
pub const OPERATIONS: &[&str] = &["CREATE", "UPDATE", "DELETE", "CONNECT"];
pub const SIGNATURES: &[&str] = &["github", "slack", "hmac-sha256", "token"];
pub const ISOLATIONS: &[&str] = &["none", "process"];
pub const UNDO: &[&str] = &["deletes", "changes", "off"];
pub const NOTIFY_EVENTS: &[&str] = &["failing", "recovered", "paused", "approval", "loadError"];

pub const CHORE: Keys = &[
    key("description", Text, "What the chore does, in a line."),
    key("script", Text, "The script's file name. Default: NAME.rhai."),
    key("suspend", Flag, "No trigger fires, but an explicit run still works."),
    key("dryRun", Flag, "Every run only plans."),
    key("stateName", Text, "The name of the chore's store. Default: NAME."),
    key("params", AnyMap, "The script's `params`. ${params.X} also works in triggers, permissions and limits."),
    key("triggers", ListOf(TRIGGERS), "When the script runs."),
    key("permissions", ListOf(GRANTS), "What the script may touch. Anything else is denied."),
    key("limits", Section(LIMITS), "What one run may use."),
    key("budget", Section(BUDGET), "What all runs together may change. When it is spent, the chore pauses itself."),
    key(
        "approval",
        SectionOr(APPROVAL, &["always"]),
        "Which plans of cron, startup and requested runs wait for a person.",
    ),
    key("undo", Choice(UNDO), "What the journal keeps. If this is given, a change that can't be kept is refused."),
    key("rehearse", Flag, "An edit goes live only after its tests and a dry run have passed."),
    key("strict", Flag, "A write with an unknown field fails, rather than warns."),
    key("serviceAccount", Text, "NAMESPACE/NAME. Every call and watch is made as this account. Default: the daemon's."),
    key("isolation", Words(ISOLATIONS), "With `process`, the script is compiled and run in a worker process."),
];

pub const BUDGET: Keys = &[
    key("deletes", Count, "Deletes, evictions and HTTP DELETEs."),
    key("writes", Count, "All changes but those of state, deletes included."),
    key("per", Text, "In any span of this length. Default: 1h."),
];

pub const APPROVAL: Keys = &[
    key("over", Section(THRESHOLD), "A plan with more than this waits. Default: any plan that changes something."),
    key("expires", Text, "How long a plan waits. Default: 24h."),
    key("otherPerson", Flag, "Whoever asked for the run may not approve it."),
    key("despiteFailures", Flag, "Use a plan in which some items failed, if the script ran to its end."),
];

pub const THRESHOLD: Keys = &[
    key("deletes", Count, "Deletes, evictions and HTTP DELETEs."),
    key("writes", Count, "All changes but those of state, deletes included."),
];

pub const TRIGGERS: &[Keys] = &[CRON, STARTUP, WATCH, VALIDATE, MUTATE, CONVERT, HOOK];

const NAME: Key = key("name", Text, "What `event.trigger` and the history call it. Default: its kind.");
const RETRIES: Key = key("retries", Count, "Further attempts after a failed one. Default: 0.");
const CLUSTER: Key = key("cluster", Text, "A cluster in the daemon's config. Default: the local one.");

const CRON: Keys = &[
    key("cron", Text, "A CronJob schedule, six fields with seconds first, or `@every 30s`."),
    NAME,
    key("timeZone", Text, "An IANA zone, such as Europe/Berlin. Default: UTC."),
    key("catchUpWithin", Text, "How late a missed slot may still run. Default: 1h. 0s: never."),
    RETRIES,
];

const STARTUP: Keys =
    &[key("startup", Flag, "Run when the chore is first loaded, and on a new leader."), NAME, RETRIES];

const WATCH: Keys = &[
    key("watch", Texts, "A resource, such as `deployments.apps`. A list makes one trigger of each."),
    NAME,
    CLUSTER,
    key("namespace", Texts, "Default: all. A list makes one trigger of each."),
    key("labelSelector", Text, "As for `kubectl -l`."),
    key("fieldSelector", Text, "As for `kubectl --field-selector`."),
    key("namespaceSelector", Text, "Labels of the namespace, as for `kubectl -l`. Objects arrive and leave with it."),
    key("events", Words(EVENTS), "The events that run the script. Default: all. Empty: the watch is only a cache."),
    key("resync", Text, "Also run for every object at this interval."),
    key("coalesce", Flag, "Merge an object's waiting events into the newest. Default: true."),
    key("ownWrites", Flag, "The chore's own writes trigger it too."),
    key("metadataOnly", Flag, "Hold and pass only each object's metadata."),
    key("keep", Texts, "Hold and pass only these fields and the metadata. A change elsewhere runs nothing."),
    key("index", TextMap, "Paths of fields, by the name under which `.cached().by(name, value)` looks them up."),
    key("owns", Texts, "The resources of its `children`. A child's change runs the script for its owner."),
    key("finalizer", Flag, "An object goes only after a `finalize` run has succeeded."),
];

const VALIDATE: Keys = &admission(key("validate", Text, "The resource whose requests the script may refuse."));
const MUTATE: Keys = &admission(key("mutate", Text, "The resource whose objects the script may change or refuse."));

const CONVERT: Keys = &[
    key("convert", Text, "The custom resource, as plural.group, whose objects the script converts between versions."),
    NAME,
];
const HOOK: Keys = &[key("hook", Section(SENDER), "Run for each signed POST to /hooks/CHORE."), NAME];
pub const SENDER: Keys = &[
    key("signature", Words(SIGNATURES), "How the sender proves that it has the key."),
    key("credential", Text, "A credential in the daemon's config that has a `signingKeyFile`."),
    key("header", Text, "For hmac-sha256 and token: the header that holds it. Default: X-Signature, or Authorization."),
];

const fn admission(kind: Key) -> [Key; 8] {
    [
        kind,
        NAME,
        key("operations", Words(OPERATIONS), "Default: CREATE and UPDATE, or CONNECT for pods/exec and its like."),
        key("failurePolicy", Words(&["Fail", "Ignore"]), "What a request meets if the script fails. Default: Fail."),
        key("timeout", Text, "Whole seconds from 1s to 30s. Default: 5s."),
        key("namespaceSelector", Text, "Labels of the namespace, as for `kubectl -l`."),
        key("objectSelector", Text, "Labels of the object, as for `kubectl -l`."),
        key("includeSystem", Flag, "Also review the daemon's namespace, kube-system and the control plane."),
    ]
}

pub const GRANTS: &[Keys] = &[RESOURCE_GRANT, URL_GRANT];

const RESOURCE_GRANT: Keys = &[
    key("resource", Texts, "plural[.version][.group][/subresource]. A list makes one grant of each."),
    key("verbs", Words(VERBS), "What the script may do."),
    key("namespaces", Texts, "Default: all."),
    key("names", Texts, "Names or globs. Default: all."),
    CLUSTER,
];

const URL_GRANT: Keys = &[
    key("url", Texts, "This scheme, host and port, and this path or one below it."),
    key("methods", Words(METHODS), "Default: GET."),
    key("credential", Text, "A credential in the daemon's config, which the host adds."),
];

pub const LIMITS: Keys = &[
    key("timeout", Text, "Time for one run, such as 30s."),
    key("memory", Text, "Memory for one run, such as 64Mi."),
    key("writes", Count, "Changes in one run, HTTP other than GET and HEAD included."),
    key("deletes", Count, "Deletes, evictions and HTTP DELETEs in all the attempts at one event or slot."),
    key("stateBytes", Text, "What one run may cost etcd by writing the same state keys again, such as 32Mi."),
];

pub const SETTINGS: Keys = &[
    key("clusters", Named(CLUSTER_ACCESS), "Other clusters, by the name that chores use."),
    key("credentials", Named(CREDENTIAL), "What the host adds to HTTP requests. Scripts never see them."),
    key("egress", Texts, "If given, the ceiling on every chore's `url` grants."),
    key("caFiles", Texts, "PEM files with CAs that outbound HTTP trusts besides the system's."),
    key("maxLimits", Section(LIMITS), "The ceiling on every chore's limits."),
    key("maxBudget", Section(BUDGET), "The ceiling on every chore's budget, and the budget of one that states none."),
    key("journal", Section(JOURNAL), "How much is kept of what chores delete and change."),
    key("notify", ListOf(&[NOTIFY]), "Webhooks that are told when a chore needs a person."),
    key("adhoc", Section(ADHOC), "Turns on POST /v1/eval."),
    key("serviceAccounts", Texts, "If given, the only accounts that a chore's `serviceAccount` may name."),
    key("tenants", Section(TENANTS), "Lets teams keep chores in their own namespaces."),
];

pub const TENANTS: Keys = &[
    key("namespaceSelector", Text, "The labels of tenants' namespaces. Default: kubechore.dev/tenant=true."),
    key(
        "serviceAccount",
        Text,
        "The account, in its own namespace, that a tenant's chores act as. Default: kubechore.",
    ),
    key("maxChores", Count, "For each tenant. Default: 20."),
    key("maxLimits", Section(LIMITS), "The ceiling on their limits. Default: a chore's default limits."),
    key(
        "maxBudget",
        Section(BUDGET),
        "The ceiling on each of their budgets, and the budget of a chore that states none.",
    ),
    key("maxCache", Text, "What all the watches of one tenant may hold. Default: 16Mi."),
    key("egress", Texts, "The ceiling on their `url` grants. Default: none is allowed."),
];

pub const JOURNAL: Keys = &[
    key("keep", Text, "How long entries and run records are kept. Default: 7d."),
    key("maxSize", Text, "What they may take in the cluster, for all chores. Default: 32Mi."),
    key("secrets", Flag, "Keep Secrets too, in Secrets of the daemon's namespace."),
];

pub const NOTIFY: Keys = &[
    key("url", Text, "Where to post."),
    key("credential", Text, "A credential in this config that is `for` that URL."),
    key("events", Words(NOTIFY_EVENTS), "Default: all."),
];

pub const CLUSTER_ACCESS: Keys = &[
    key("kubeconfig", Text, "A kubeconfig file, relative to this one."),
    key("context", Text, "Default: the kubeconfig's current context."),
];

pub const CREDENTIAL: Keys = &[
    key("for", Text, "The credential goes only to URLs under this one."),
    key("bearerFile", Text, "A file that holds a bearer token."),
    key("oauth2", Section(OAUTH2), "OAuth2 client credentials."),
    key("basic", Section(BASIC), "A user and password, for HTTP basic authentication."),
    key("header", Section(HEADER), "A header with a secret value, such as an API key."),
    key("urlFile", Text, "A file that holds a secret URL. Calls to `for` go there."),
    key("signingKeyFile", Text, "A file that holds the key or token of a `hook`. It needs no `for`."),
];

pub const BASIC: Keys =
    &[key("username", Text, "The user."), key("passwordFile", Text, "A file that holds the password.")];

pub const HEADER: Keys =
    &[key("name", Text, "The header's name."), key("valueFile", Text, "A file that holds its value.")];

pub const OAUTH2: Keys = &[
    key("tokenUrl", Text, "The token endpoint."),
    key("clientId", Text, "The client's ID."),
    key("clientSecretFile", Text, "A file that holds the client's secret."),
    key("scopes", Texts, "The scopes to ask for."),
];

pub const ADHOC: Keys = &[
    key("permissions", ListOf(GRANTS), "What ad-hoc scripts may touch."),
    key("limits", Section(LIMITS), "What one ad-hoc script may use."),
];

pub fn schema(title: &str, keys: Keys) -> Value {
    let mut schema = section_schema(keys);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    schema
}

fn section_schema(keys: Keys) -> Value {
    let properties: Map<String, Value> = keys.iter().map(|key| (key.name.into(), key_schema(key))).collect();
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn key_schema(key: &Key) -> Value {
    let param = json!({"type": "string", "pattern": r"\$\{params\.[^}]+\}"});
    let mut schema = match key.shape {
        Text => json!({"type": "string"}),
        Texts => json!({"type": ["array", "string"], "items": {"type": "string"}}),
        Words(words) => {
            let word = json!({"anyOf": [{"enum": words}, param]});
            json!({"anyOf": [{"type": "array", "items": word}, word]})
        }
        Flag => json!({"anyOf": [{"type": "boolean"}, {"enum": ["yes", "no"]}, param]}),
        Count => json!({"anyOf": [{"type": "integer", "minimum": 0}, param]}),
        AnyMap => json!({"type": "object"}),
        TextMap => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        Section(keys) => section_schema(keys),
        Choice(words) => json!({"anyOf": [{"enum": words}, {"type": "boolean"}]}),
        SectionOr(keys, words) => json!({"anyOf": [section_schema(keys), {"enum": words}, {"type": "boolean"}]}),
        Named(keys) => json!({"type": "object", "additionalProperties": section_schema(keys)}),
        ListOf(kinds) => {
            let kind_schema = |keys: &Keys| {
                let mut schema = section_schema(keys);
                schema["required"] = json!([keys[0].name]);
                schema
            };
            json!({"type": "array", "items": {"oneOf": kinds.iter().map(kind_schema).collect::<Vec<_>>()}})
        }
    };
    schema["description"] = key.doc.into();
    schema
}
