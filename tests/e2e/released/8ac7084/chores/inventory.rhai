let url = `${params.url}/${event.namespace}/${event.name}`;
let leaving = event.type == "finalize" || event.type == "unmatched";
let reply = if leaving {
    http::request("DELETE", url)
} else {
    http::request("PUT", url, #{ json: #{ ports: (event.object.spec.ports ?? []).map(|entry| entry.port) } })
};

// A failed run is tried again, and until then the finalizer holds the Service.
if reply.status >= 300 && !(leaving && reply.status == 404) { throw `the inventory answered ${reply.status}`; }
