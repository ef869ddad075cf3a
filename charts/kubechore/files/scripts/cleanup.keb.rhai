// Kyma Environment Broker (KEB), as cleanup needs it.

fn is_marked_for_deletion(instance) {
    instance.state in ["deprovisioning", "deprovisioning failed", "deprovisionincomplete"]
}

// KEB's own `state` hides a wish to delete: a failed deprovisioning reads "failed", and any after a suspension
// reads "suspended". There the deprovisioning decides, unless another operation may have begun after it.
fn state_of(status) {
    let last = status.deprovisioning;
    let others = ["suspension", "unsuspension", "update", "upgradingCluster"].flat_map(|kind| status[kind]?.data);
    if status.provisioning?.createdAt != () { others.push(status.provisioning); }
    let is_earlier = |other| ignoring("Invalid", || time(other.createdAt) < time(last.createdAt)) == true;
    if last != () && status.state in ["failed", "suspended"] && others.all(is_earlier) {
        let is_complete = (last.executedButNotCompletedSteps ?? []).is_empty();
        if last.state == "in progress" { return "deprovisioning"; }
        if last.state == "failed" { return "deprovisioning failed"; }
        if last.state == "succeeded" { return if is_complete { "deprovisioned" } else { "deprovisionincomplete" }; }
    }
    // KEB calls a suspension in progress "deprovisioning" too, but that instance is meant to come back.
    let is_suspending = (status.suspension?.data ?? []).some(|one| one.state in ["in progress", "pending"]);
    if is_suspending { "being suspended" } else { status.state ?? "no state" }
}

// A busy KEB may never give the same list twice, so the caller has to ask again by name before it acts.
fn instances_by_shoot(filter) {
    read_pages("KEB's /runtimes", |page| read_page(filter, page), #{ confirm: false }).group_by(|it| it.shoot)
}

fn read_page(filter, page) {
    // Without state=all, KEB hides suspended instances.
    let answer = http::get(url("/runtimes"), #{ query: filter + #{ state: "all", page: page }, expect: 200 }).json;
    let shape = #{ totalCount: "int", "data?": [#{ instanceID: "string", "shootName?": "string" }] };
    let is_list = answer.has_shape(shape) && answer.count == (answer.data ?? []).len();
    require(is_list, "KEB's answer to GET /runtimes is not a list of instances: check the param kebUrl");
    #{ total: answer.totalCount, items: (answer.data ?? []).map(|row| instance_of(row)) }
}

fn instance_of(row) {
    #{
        id: row.instanceID,
        shoot: if row.shootName != "" { row.shootName },
        service: row.serviceClassID ?? "47c9dcbf-ff30-448e-ab36-d3bad66ba281",
        plan: row.servicePlanID ?? "",
        // An odd status keeps its own Shoot, and stops no other.
        state: ignoring(["Script", "Invalid"], || state_of(row.status ?? #{})) ?? "unreadable state",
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
        require(reply.status in [200, 202, 410], `KEB didn't deprovision ${instance.id}: status ${reply.status}`);
    }
    "asked to deprovision"
}

fn url(path) { params.kebUrl.replace_regex("/+$", "") + path }
