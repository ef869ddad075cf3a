// Stays in one run for a whole round, and keeps writing in all three ways whatever it is told.
// Each write holds the time just before the call, so the daemon can only have checked its Lease later than that.

fn goes_on(round) {
    try {
        return http::get(`${params.witness}/${round}`).status == 200;
    } catch {}
    true
}

let round = event.object.data.round;
print(`scribing ${round}`);
while goes_on(round) {
    let refused = false;
    for way in ["object", "state", "http"] {
        try {
            let at = now();
            if way == "object" {
                kube("configmaps", event.namespace).patch("page", #{ data: #{ at: at } });
            } else if way == "state" {
                state::set("at", at);
            } else {
                http::post(params.witness);
                print(`posted ${to_json(at)}`);
            }
        } catch (error) {
            refused = refused || error.message.contains("no longer the leader");
        }
    }
    if refused {
        print(`refused ${round}`);
    }
}
