// The steps that remove a Shoot without KEB. Each returns what it did, or throws.

fn shoots() { kube("shoots.core.gardener.cloud", params.shootNamespace).cluster(params.gardenCluster) }

fn runtimes() { kube("runtimes.infrastructuremanager.kyma-project.io", params.runtimeNamespace) }

fn ask_provisioner(shoot) {
    if params.provisionerUrl == "" { return "not configured"; }
    let id = shoot.annotation("kcp.provisioner.kyma-project.io/runtime-id")
        ?? shoot.annotation("infrastructuremanager.kyma-project.io/runtime-id");
    if (id ?? "") == "" { return "not found"; }
    // The provisioner stores whatever tenant it is sent, so never guess one.
    let tenant = shoot.label("account") ?? "";
    require(tenant != "", "it has a runtime id but no label account, which the provisioner needs");
    let reply = http::post(params.provisionerUrl, #{
        headers: #{ tenant: tenant },
        json: #{ query: "mutation($id: String!) { deprovisionRuntime(id: $id) }", variables: #{ id: id } },
    });
    // GraphQL reports its errors with status 200.
    let errors = reply.json?.errors ?? [];
    let is_accepted = reply.status == 200 && errors.is_empty() && reply.json?.data?.deprovisionRuntime != ();
    if is_accepted || !reply.sent { return "asked to deprovision"; }
    let is_unknown = !errors.is_empty() && errors.all(|error| error.extensions?.error_reason == "err_db_not_found");
    require(is_unknown, `the provisioner answered with status ${reply.status} and the errors ${to_json(errors)}`);
    "not found"
}

fn runtimes_by_shoot() {
    let summary = |runtime| #{ name: runtime.metadata.name, shoot: runtime.spec?.shoot?.name };
    let found = ignoring("NotFound", || runtimes().scan().map(summary));
    if found == () { log::warn("the Runtime resource is not installed, so no Shoot has a Runtime"); }
    (found ?? []).group_by(|runtime| runtime.shoot)
}

fn delete_runtimes(listed, shoot_name) {
    let outcome = "not found";
    for runtime in listed.map(|one| runtimes().get(one.name)) {
        if runtime?.spec?.shoot?.name != shoot_name { continue; }
        if runtime.is_deleting() || runtimes().delete(runtime) { outcome = "deleted"; }
    }
    outcome
}

// Both writes are given the object, so a label that is added meanwhile makes them fail.
// Then `object_to` gets the Shoot as it is now, and may give a reason to keep it.
fn delete_shoot(shoot, object_to) {
    let confirmation = #{ metadata: #{ annotations: #{ "confirmation.gardener.cloud/deletion": "true" } } };
    for round in 0..5 {
        if shoot == () { return "not found"; }
        if shoot.is_deleting() { return "already being deleted"; }
        let deleted = ignoring(["Conflict", "NotFound"], || shoots().delete(shoots().patch(shoot, confirmation)));
        if deleted != () { return if deleted { "deleted" } else { "not found" }; }
        shoot = shoots().get(shoot.metadata.name);
        let objection = object_to.call(shoot);
        require(objection == (), `it changed just before the delete, and stays: ${objection}`);
    }
    throw "it kept changing while it was being deleted";
}
