// The examples of the script reference, by the name in the body.
switch event.body {
    "kube" => { kube("configmaps", "team-a").get("settings").data }
    "handle.cluster" => { kube("pods").cluster("other").count() }
    "handle.cached" => { kube("pods", "team-a").cached().count() }
    "handle.get" => { kube("pods", "team-a").get("web-9") == () }
    "handle.list" => { kube("pods", "team-a").list(#{ labelSelector: "app=web" }).map(|pod| pod.metadata.name) }
    "handle.scan" => {
        let names = [];
        for pod in kube("pods").scan(#{ metadataOnly: true }) {
            names.push(pod.metadata.name);
        }
        names
    }
    "handle.count" => { kube("pods").count(#{ fieldSelector: "metadata.name=web-0" }) }
    "handle.create" => { kube("configmaps", "team-a").create(#{ metadata: #{ name: "notes" } }).kind }
    "handle.replace" => {
        let maps = kube("configmaps", "team-a");
        let settings = maps.get("settings");
        settings.data = #{ size: "2" };
        maps.replace(settings).data
    }
    "handle.apply" => { kube("configmaps", "team-a").apply(#{ metadata: #{ name: "settings" }, data: #{ size: "2" } }).data }
    "handle.patch" => { kube("configmaps", "team-a").patch("settings", #{ data: #{ mode: (), size: "2" } }).data }
    "handle.json_patch" => {
        let operations = [#{ op: "replace", path: "/data/mode", value: "fast" }];
        kube("configmaps", "team-a").json_patch("settings", operations).data
    }
    "handle.patch_status" => { kube("pods", "team-a").patch_status("web-0", #{ status: #{ reason: "Seen" } }).status.reason }
    "handle.update" => {
        kube("configmaps", "team-a").update("settings", |settings| {
            settings.data.mode += "er";
            settings
        }).data
    }
    "handle.update_status" => {
        kube("pods", "team-a").update_status("web-0", |pod| {
            pod.set_condition(#{ type: "example.com/Warm", status: "True" });
            pod
        }).has_condition("example.com/Warm")
    }
    "handle.scale" => { kube("deployments.apps", "team-a").scale("web", 5).spec.replicas }
    "handle.delete" => {
        let maps = kube("configmaps", "team-a");
        [maps.delete(maps.get("settings")), maps.delete("settings")]
    }
    "handle.evict" => { kube("pods", "team-a").evict("web-0", #{ gracePeriod: "10s" }) }
    "state::get" => { state::get("lastSeen") ?? "never" }
    "state::set" => {
        state::set("lastSeen", now());
        time(state::get("lastSeen")) == now()
    }
    "state::update" => { state::update("runs", |runs| (runs ?? 0) + 1) }
    "state::remove" => {
        state::set("lock", true);
        state::remove("lock");
        state::get("lock")
    }
    "state::entries" => {
        state::set("seen/a", 1);
        state::set("other", 2);
        state::entries("seen/")
    }
    "http::get" => { http::get("https://example.com/teams", #{ query: #{ page: 2 } }).json }
    "http::post" => { http::post("https://example.com/chat", #{ json: #{ text: "hello" } }).status }
    "http::request" => { http::request("DELETE", `https://example.com/teams/${url_encode("a/b")}`).sent }
    "log::info" => { log::info("scaled down", #{ replicas: 0 }) }
    "log::warn" => { log::warn("no owner") }
    "log::error" => { log::error("the sink is down", #{ status: 503 }) }
    "emit_event" => {
        emit_event(kube("pods", "team-a").get("web-0"), "Expiring", "It goes in 1h", #{ type: "Warning" });
        kube("events", "team-a").list()[0].reason
    }
    "metrics::gauge" => { metrics::gauge("team_pods", kube("pods", "team-a").count(), #{ team: "a" }) }
    "metrics::counter" => { metrics::counter("restarts_total", 1) }
    "metrics::remove" => { metrics::remove("team_pods", #{ team: "a" }) }
    "fail" => {
        fail("one of three backups is missing");
        #{ found: 2 }
    }
    "warn" => { warn("the tag latest is not pinned") }
    "now" => { now() }
    "time" => { time("2026-03-02T12:00:00+01:00") }
    "unix_time" => { unix_time(86400) }
    "Time operators" => { now() - time("2026-03-01T09:00:00Z") > duration("24h") }
    "Time properties" => { [now().year, now().hour, now().weekday, now().unix] }
    "time.in_zone" => { now().in_zone("Asia/Tokyo").hour }
    "time.format" => { now().format("backup-%Y%m%d") }
    "time.rfc3339" => { now().rfc3339() }
    "value.truncate" => { [now().truncate(duration("1h")), duration("100s").truncate(duration("1m"))] }
    "duration" => { duration("90m") }
    "Duration operators" => { [duration("1s") * 90, duration("1d") / duration("16h")] }
    "Duration properties" => { [duration("90m").seconds, duration("90m").hours] }
    "quantity" => { [quantity("1.5Gi"), quantity(0.25)] }
    "Quantity operators" => { quantity("100m") * 3 + quantity("700m") == quantity(1) }
    "quantity.to_int" => { [quantity("1Ki").to_int(), quantity("1.5").to_int(), quantity("1.5").millis] }
    "quantity.to_float" => { quantity("250m").to_float() }
    "object.get_path" => {
        let pod = #{ spec: #{ containers: [#{ image: "nginx" }] } };
        [pod.get_path(["spec", "containers", 0, "image"]), pod.get_path("status.phase")]
    }
    "object.set_path" => {
        let pod = #{};
        pod.set_path(["metadata", "labels", "example.com/tier"], "web");
        pod
    }
    "object.remove_path" => {
        let job = #{ spec: #{ suspend: true } };
        [job.remove_path("spec.suspend"), job]
    }
    "object.merge" => {
        let spec = #{ limits: #{ cpu: 1, memory: "1Gi" } };
        spec.merge(#{ limits: #{ cpu: (), pods: 5 } });
        spec
    }
    "owner_reference" => { owner_reference(#{ apiVersion: "v1", kind: "Pod", metadata: #{ name: "web", uid: "1f" } }) }
    "object.condition" => {
        let node = #{ status: #{ conditions: [#{ type: "Ready", status: "False", reason: "NoDisk" }] } };
        node.condition("Ready").reason
    }
    "object.has_condition" => {
        let node = #{ status: #{ conditions: [#{ type: "Ready", status: "False" }] } };
        [node.has_condition("Ready"), node.has_condition("Ready", "False")]
    }
    "object.set_condition" => {
        let job = #{};
        let ready = #{ type: "Ready", status: "True" };
        [job.set_condition(ready), job.set_condition(ready), job.condition("Ready").lastTransitionTime]
    }
    "object.remove_condition" => {
        let job = #{ status: #{ conditions: [#{ type: "Stale", status: "True" }] } };
        [job.remove_condition("Stale"), job.status.conditions]
    }
    "object.label" => { #{ metadata: #{ labels: #{ app: "web" } } }.label("app") }
    "object.annotation" => { #{ metadata: #{} }.annotation("example.com/owner") ?? "nobody" }
    "object.matches_labels" => { #{ metadata: #{ labels: #{ app: "web" } } }.matches_labels("app in (web, db), !canary") }
    "selector" => { selector(#{ matchLabels: #{ app: "web" } }) }
    "to_json" => { to_json(#{ b: [1, ()], a: "x" }) }
    "parse_json" => { parse_json(`{"replicas": 3}`).replicas }
    "to_yaml" => { to_yaml(#{ port: 80, debug_mode: "no" }) }
    "parse_yaml" => { parse_yaml("ports: [80, 443]").ports }
    "base64_encode" => { base64_encode("hello") }
    "base64_decode" => { base64_decode("aGVsbG8=") }
    "base64_decode_blob" => { base64_decode_blob("/wA=").to_array() }
    "sha256" => { sha256("abc").sub_string(0, 16) }
    "url_encode" => { url_encode("a/b c") }
    "url_decode" => { url_decode("a%2Fb%20c") }
    "text.matches" => { "web-42".matches(`^web-\d+$`) }
    "text.captures" => { "nginx:1.27".captures("(.+):(.+)") }
    "text.find_all" => { "a1 b22".find_all("[0-9]+") }
    "text.replace_regex" => { "Team A/web".to_lower().replace_regex("[^a-z0-9]+", "-") }
    "text.matches_glob" => { "team-a".matches_glob("team-*") }
    "text.trimmed" => { " a ".trimmed() }
    "text.replaced" => { "a.b.c".replaced(".", "-") }
    "array.join" => { ["a", 1, duration("5m")].join(", ") }
    "array.sort" => {
        let sizes = [quantity("1Gi"), quantity("1G"), quantity("900Mi")];
        sizes.sort();
        sizes
    }
    "array.sort_by_key" => {
        let pods = [#{ name: "b", restarts: 7 }, #{ name: "a", restarts: 7 }, #{ name: "c", restarts: 0 }];
        pods.sort_by_key(|pod| [-pod.restarts, pod.name]);
        pods.map(|pod| pod.name)
    }
    _ => throw `there is no example ${event.body}`,
}
