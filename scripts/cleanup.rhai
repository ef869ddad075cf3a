// Removes old, unprotected Shoots that KEB doesn't know or has marked for deletion.
// It decides about every Shoot before it touches any, so that a doubt deletes nothing.

if params.kebUrl == "" {
    throw "set the param kebUrl: without KEB's answer no Shoot may be deleted";
}
if duration(params.minAge) < duration("0s") || params.maxDeletes < 0 {
    throw "the params minAge and maxDeletes must not be negative";
}

// Shoots are listed before KEB is asked, so KEB's answer covers each one that it made.
let results = #{};
let eligible = [];
for shoot in shoots().scan(#{ metadataOnly: true }) {
    let name = shoot.metadata.name;
    let reason = reason_to_keep(shoot);
    if reason == () {
        eligible.push(#{ name: name, uid: shoot.metadata.uid });
        results[name] = #{ decision: "held", reason: "KEB's answer is in doubt" };
    } else {
        results[name] = keep(reason);
    }
}

let candidates = [];
let runtime_names = #{};
try {
    let known = keb_instances(#{});
    if known.is_empty() {
        throw "KEB lists no instance with a Shoot, which is too little to trust";
    }
    for shoot in take(eligible) {
        let verdict = judge(known[shoot.name] ?? []);
        // A row that goes during paging shifts another out of view, so ask again by name.
        // Past maxDeletes the run fails anyway.
        if verdict.decision != "keep" && candidates.len() <= params.maxDeletes {
            verdict = judge(keb_instances(#{ shoot: shoot.name })[shoot.name] ?? []);
        }
        if verdict.decision == "keep" {
            results[shoot.name] = verdict;
        } else {
            results[shoot.name] = #{ decision: "held", reason: verdict.reason };
            candidates.push(shoot + verdict);
        }
    }
    if candidates.len() > params.maxDeletes {
        throw `${candidates.len()} Shoots are candidates, but maxDeletes is ${params.maxDeletes}`;
    }
    if candidates.some(|shoot| shoot.decision == "delete") {
        runtime_names = runtime_names_by_shoot();
    }
} catch (error) {
    fail(`nothing was deleted: ${message_of(error)}`);
    return report(results);
}

let failures = [];
for shoot in candidates {
    try {
        results[shoot.name] = clean_up(shoot, runtime_names[shoot.name] ?? []);
        log::info(`${shoot.name}: ${results[shoot.name].decision}`, results[shoot.name]);
    } catch (error) {
        results[shoot.name] = #{ decision: "failed", reason: message_of(error) };
        failures.push(`${shoot.name}: ${message_of(error)}`);
    }
}
if !failures.is_empty() {
    fail(`${failures.len()} of ${candidates.len()} Shoots failed: ${failures.join("; ")}`);
}
return report(results);

// The rule

fn protection(shoot) {
    let label = shoot.label("owner.do-not-delete");
    if label != () && label != "false" {
        `its label owner.do-not-delete is "${label}"`
    }
}

fn reason_to_keep(shoot) {
    if shoot.metadata.deletionTimestamp != () {
        "it is already being deleted"
    } else if now() - time(shoot.metadata.creationTimestamp) <= duration(params.minAge) {
        protection(shoot) ?? `it is younger than ${params.minAge}`
    } else {
        protection(shoot)
    }
}

// Decides from all that KEB holds under one Shoot name.
fn judge(instances) {
    let live = instances.filter(|instance| instance.state != "deprovisioned");
    for instance in live {
        if instance.state !in ["deprovisioning", "deprovisionincomplete"] {
            return keep(`KEB knows it (${instance.state})`);
        }
    }
    if !live.is_empty() {
        #{ decision: "deprovision", reason: `KEB has it marked for deletion (${live[0].state})`, instances: live }
    } else if instances.is_empty() {
        #{ decision: "delete", reason: "KEB doesn't know it" }
    } else {
        #{ decision: "delete", reason: "KEB has finished deprovisioning it" }
    }
}

// Nothing downstream looks at the label, so each step begins with a fresh read.
// A Shoot that an earlier step has removed doesn't end the work: its Runtime would bring it back.
fn clean_up(candidate, runtime_names) {
    let route = if candidate.decision == "deprovision" { ["keb"] } else { ["provisioner", "runtime", "shoot"] };
    let steps = #{};
    for step in route {
        let shoot = shoots().get(candidate.name);
        let objection = objection(candidate, shoot);
        if objection == () && steps.is_empty() {
            objection = if shoot == () { "it is already gone" } else { reason_to_keep(shoot) };
        }
        if objection != () {
            return keep(objection) + #{ steps: steps };
        }
        steps[step] = switch step {
            "keb" => deprovision_through_keb(candidate.instances),
            "provisioner" => deprovision_through_provisioner(shoot),
            "runtime" => delete_runtimes(runtime_names, candidate.name),
            "shoot" => delete_shoot(candidate, shoot),
        };
    }
    #{ decision: candidate.decision, reason: candidate.reason, steps: steps }
}

fn objection(candidate, shoot) {
    if shoot == () {
        return;
    }
    if shoot.metadata.uid != candidate.uid { "another Shoot has taken its name" } else { protection(shoot) }
}

// KEB

// Maps each Shoot name to its instances. Throws unless the answer is whole.
fn keb_instances(filter) {
    // A list that changes while it is read gets two more chances.
    for attempt in 0..3 {
        let instances = #{};
        let seen = #{};
        let page = 1;
        let answer = keb_page(filter, page);
        let total = answer.totalCount;
        while answer.totalCount == total {
            let seen_before = seen.len();
            for row in answer.data {
                seen[row.instanceID] = true;
                if (row.shootName ?? "") != "" {
                    instances[row.shootName] = (instances[row.shootName] ?? []) + [instance_of(row)];
                }
            }
            if seen.len() == total {
                return instances;
            }
            if seen.len() == seen_before || seen.len() > total {
                break;
            }
            page += 1;
            answer = keb_page(filter, page);
        }
    }
    throw "the pages of KEB's /runtimes don't add up to its totalCount";
}

fn keb_page(filter, page) {
    // Without state=all, KEB hides suspended instances.
    let reply = http::get(keb_url("/runtimes"), #{ query: filter + #{ state: "all", page: page } });
    if reply.status != 200 {
        throw `KEB answered GET /runtimes with status ${reply.status}`;
    }
    let answer = reply.json;
    let readable = type_of(answer) == "map"
        && type_of(answer.totalCount) == "i64"
        && type_of(answer.data ?? []) == "array"
        && answer.count == (answer.data ?? []).len();
    if !readable || !(answer.data ?? []).all(|row| is_instance(row)) {
        throw "KEB's answer to GET /runtimes is not a list of instances: check the param kebUrl";
    }
    #{ totalCount: answer.totalCount, data: answer.data ?? [] }
}

fn is_instance(row) {
    type_of(row) == "map" && type_of(row.instanceID) == "string" && type_of(row.shootName ?? "") == "string"
}

fn instance_of(row) {
    // KEB calls a suspension in progress "deprovisioning" too, but that instance is meant to come back.
    let suspending = (row.status?.suspension?.data ?? []).some(|operation| operation.state == "in progress");
    #{
        id: row.instanceID,
        service: row.serviceClassID ?? "47c9dcbf-ff30-448e-ab36-d3bad66ba281",
        plan: row.servicePlanID ?? "",
        state: if suspending { "being suspended" } else { row.status?.state ?? "no state" },
    }
}

fn keb_url(path) {
    params.kebUrl.replace_regex("/+$", "") + path
}

// The steps. Each returns what it did, or throws.

fn deprovision_through_keb(instances) {
    for instance in instances {
        let reply = http::request("DELETE", keb_url(`/oauth/v2/service_instances/${url_encode(instance.id)}`), #{
            query: #{ service_id: instance.service, plan_id: instance.plan, accepts_incomplete: "true" },
            headers: #{ "X-Broker-API-Version": "2.14" },
        });
        // KEB answers 200 for an instance that is gone, so a 404 means a wrong URL.
        if reply.status !in [200, 202, 410] {
            throw `KEB answered the request to deprovision ${instance.id} with status ${reply.status}`;
        }
    }
    "asked to deprovision"
}

fn deprovision_through_provisioner(shoot) {
    if params.provisionerUrl == "" {
        return "not configured";
    }
    let id = shoot.annotation("kcp.provisioner.kyma-project.io/runtime-id")
        ?? shoot.annotation("infrastructuremanager.kyma-project.io/runtime-id")
        ?? "";
    if id == "" {
        return "not found";
    }
    // The provisioner stores whatever tenant it is sent, so never guess one.
    let tenant = shoot.label("account") ?? "";
    if tenant == "" {
        throw "it has a runtime id but no label account, which the provisioner needs";
    }
    let reply = http::post(params.provisionerUrl, #{
        headers: #{ tenant: tenant },
        json: #{ query: "mutation($id: String!) { deprovisionRuntime(id: $id) }", variables: #{ id: id } },
    });
    // GraphQL reports its errors with status 200.
    let errors = reply.json?.errors ?? [];
    if !reply.sent || reply.status == 200 && errors.is_empty() && reply.json?.data?.deprovisionRuntime != () {
        "asked to deprovision"
    } else if !errors.is_empty() && errors.all(|error| error.extensions?.error_reason == "err_db_not_found") {
        "not found"
    } else {
        throw `the provisioner answered with status ${reply.status} and the errors ${to_json(errors)}`;
    }
}

fn delete_runtimes(names, shoot_name) {
    let outcome = "not found";
    for name in names {
        let runtime = runtimes().get(name);
        if runtime?.spec?.shoot?.name != shoot_name {
            continue;
        }
        if runtime.metadata.deletionTimestamp != () || runtimes().delete(runtime) {
            outcome = "deleted";
        }
    }
    outcome
}

// Both writes carry the resourceVersion, so a label that is added meanwhile makes them fail.
fn delete_shoot(candidate, shoot) {
    for attempt in 0..5 {
        if shoot == () {
            return "not found";
        }
        if shoot.metadata.deletionTimestamp != () {
            return "already being deleted";
        }
        try {
            let confirmed = shoots().patch(candidate.name, #{ metadata: #{
                resourceVersion: shoot.metadata.resourceVersion,
                annotations: #{ "confirmation.gardener.cloud/deletion": "true" },
            } });
            return if shoots().delete(confirmed) { "deleted" } else { "not found" };
        } catch (error) {
            if error.kind !in ["Conflict", "NotFound"] {
                throw error;
            }
        }
        shoot = shoots().get(candidate.name);
        let objection = objection(candidate, shoot);
        if objection != () {
            throw `it changed just before the delete, and stays: ${objection}`;
        }
    }
    throw "it kept changing while it was being deleted";
}

// Plumbing

fn shoots() {
    kube("shoots.core.gardener.cloud", params.shootNamespace).cluster(params.gardenCluster)
}

fn runtimes() {
    kube("runtimes.infrastructuremanager.kyma-project.io", params.runtimeNamespace)
}

fn runtime_names_by_shoot() {
    let names = #{};
    try {
        for runtime in runtimes().scan() {
            let shoot_name = runtime.spec?.shoot?.name ?? "";
            names[shoot_name] = (names[shoot_name] ?? []) + [runtime.metadata.name];
        }
    } catch (error) {
        if error.kind != "NotFound" {
            throw error;
        }
        log::warn("the Runtime resource is not installed, so no Shoot has a Runtime");
    }
    names
}

fn keep(reason) {
    #{ decision: "keep", reason: reason }
}

fn message_of(error) {
    if type_of(error) == "map" { error.message } else { error }
}

fn report(results) {
    let counts = #{};
    let shoots = [];
    for name in results.keys() {
        let result = results.remove(name);
        counts[result.decision] = (counts[result.decision] ?? 0) + 1;
        shoots.push(#{ name: name } + result);
    }
    #{ counts: counts, shoots: shoots }
}
