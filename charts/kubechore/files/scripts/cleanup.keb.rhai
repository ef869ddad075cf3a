// Kyma Environment Broker (KEB), as cleanup needs it.

fn is_marked_for_deletion(instance) {
    instance.state in ["deprovisioning", "deprovisioning failed", "deprovisionincomplete"]
}

// KEB's own `state` hides a wish to delete: a failed deprovisioning reads "failed", and any after a suspension
// reads "suspended". There the deprovisioning decides, unless another operation may have begun after it.
fn state_of(status) {
    let last = status.deprovisioning;
    let suspensions = status.suspension?.data ?? [];
    let others = suspensions + if status.provisioning?.createdAt != () { [status.provisioning] } else { [] };
    for kind in ["unsuspension", "update", "upgradingCluster"] { others += status[kind]?.data ?? []; }
    let is_earlier = |other| ignoring("Invalid", || time(other.createdAt) < time(last.createdAt)) == true;
    if last != () && status.state in ["failed", "suspended"] && others.all(is_earlier) {
        let is_complete = (last.executedButNotCompletedSteps ?? []).is_empty();
        if last.state == "in progress" { return "deprovisioning"; }
        if last.state == "failed" { return "deprovisioning failed"; }
        if last.state == "succeeded" { return if is_complete { "deprovisioned" } else { "deprovisionincomplete" }; }
    }
    // KEB calls a suspension in progress "deprovisioning" too, but that instance is meant to come back.
    if suspensions.some(|one| one.state in ["in progress", "pending"]) { return "being suspended"; }
    status.state ?? "no state"
}

// Throws unless the answer is whole. A list that changes while it is read gets two more chances.
fn instances_by_shoot(filter) {
    for attempt in 0..3 {
        let instances = #{};
        let page = 1;
        let answer = read_page(filter, page);
        let total = answer.totalCount;
        while answer.totalCount == total {
            let seen_before = instances.len();
            for row in answer.data { instances[row.instanceID] = instance_of(row); }
            if instances.len() == total { return instances.values().group_by(|instance| instance.shoot); }
            if instances.len() == seen_before || instances.len() > total { break; }
            page += 1;
            answer = read_page(filter, page);
        }
    }
    throw "the pages of KEB's /runtimes don't add up to its totalCount";
}

fn read_page(filter, page) {
    // Without state=all, KEB hides suspended instances.
    let reply = http::get(url("/runtimes"), #{ query: filter + #{ state: "all", page: page } });
    if reply.status != 200 { throw `KEB answered GET /runtimes with status ${reply.status}`; }
    let answer = if type_of(reply.json) == "map" { reply.json } else { #{} };
    let rows = answer.data ?? [];
    let is_list = type_of(answer.totalCount) == "i64" && type_of(rows) == "array" && answer.count == rows.len();
    if is_list && rows.all(|row| is_instance(row)) { return #{ totalCount: answer.totalCount, data: rows }; }
    throw "KEB's answer to GET /runtimes is not a list of instances: check the param kebUrl";
}

fn is_instance(row) {
    type_of(row) == "map" && type_of(row.instanceID) == "string" && type_of(row.shootName ?? "") == "string"
}

fn instance_of(row) {
    #{
        id: row.instanceID,
        shoot: if row.shootName != "" { row.shootName },
        service: row.serviceClassID ?? "47c9dcbf-ff30-448e-ab36-d3bad66ba281",
        plan: row.servicePlanID ?? "",
        // An odd status keeps its own Shoot, and stops no other.
        state: ignoring("Script", || state_of(row.status ?? #{})) ?? "unreadable state",
    }
}

// This starts a failed or incomplete deprovisioning anew, and does nothing to one in progress.
fn deprovision(instances) {
    for instance in instances {
        let reply = http::request("DELETE", url(`/oauth/v2/service_instances/${url_encode(instance.id)}`), #{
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

fn url(path) { params.kebUrl.replace_regex("/+$", "") + path }
