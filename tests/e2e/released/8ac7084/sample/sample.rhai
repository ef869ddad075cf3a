fn give_up() {
    throw "asked to fail";
}

let runs = state::update("runs", |old| (old ?? 0) + 1);
let greeting = http::get(`${params.sink}/greeting`).json.text;
let maps = kube("configmaps", params.namespace);
let before = maps.get("notes")?.data?.runs;
maps.apply(#{ metadata: #{ name: "notes" }, data: #{ runs: `${runs}`, greeting: greeting } });
maps.patch("notes", #{ data: #{ greeting: "answered" } });
http::post(`${params.sink}/runs`, #{ json: #{ runs: runs } });
log::info("counted", #{ runs: runs });
metrics::gauge("sample_level", runs, #{ team: "a" });
metrics::counter("sample_runs_total", 1);
if event.body?.fail == true {
    give_up();
}
#{ runs: runs, before: before ?? "none", at: now() }
