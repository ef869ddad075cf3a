//! No answer of KEB may read as "unknown" by accident.

use serde_json::json;

use super::{LIVE, Landscape, verdict};
use crate::fleet::keb::{instance, strangers};
use crate::fleet::{changes, fails, succeeds};
use crate::support::{Reply, Request, free_port};

fn is_page(request: &Request, page: &str) -> bool {
    request.param("page").as_deref() == Some(page)
}

fn page(rows: &[serde_json::Value], total: usize) -> Reply {
    Reply::json(200, json!({"data": rows, "count": rows.len(), "totalCount": total}))
}

#[test]
fn any_doubt_about_the_answer_deletes_nothing() {
    let Some(land) = Landscape::new(strangers(110)) else { return };
    land.add_shoots(&["a", "b"]);
    type Answer = fn(&Request) -> Option<Reply>;
    let doubts: [(&str, Answer); 12] = [
        ("status 500", |_| Some(Reply::text(500, "oops"))),
        ("status 403", |_| Some(Reply::text(403, "RBAC: access denied"))),
        ("status 404", |_| Some(Reply::text(404, "404 page not found"))),
        ("not a list of instances", |_| Some(Reply::text(200, "<html>Sign in</html>"))),
        ("not a list of instances", |_| Some(Reply::json(200, json!({})))),
        ("not a list of instances", |_| Some(page(&[json!("text")], 1))),
        ("too little to trust", |_| Some(page(&[], 0))),
        ("too little to trust", |_| Some(page(&[json!({"instanceID": "1", "renamedField": "a"})], 1))),
        ("status 502", |request| is_page(request, "2").then(|| Reply::text(502, ""))),
        ("don't add up", |request| is_page(request, "2").then(|| page(&[], 111))),
        ("don't add up", |request| is_page(request, "2").then(|| page(&strangers(11), 111))),
        // By then the first candidate has been confirmed.
        ("status 500", |request| request.param("shoot").filter(|shoot| shoot == "b").map(|_| Reply::text(500, ""))),
    ];
    for (cause, answer) in doubts {
        land.keb.interfere(move |request, _| answer(request));
        let record = fails(&land.project, LIVE, cause);
        assert_eq!(changes(&record), [""; 0], "{cause}");
        assert!(verdict(&record, "b").starts_with("held: "), "{cause}");
    }

    land.configure(json!({"kebUrl": format!("http://127.0.0.1:{}", free_port())}));
    fails(&land.project, LIVE, "nothing was deleted");
    land.configure(json!({"kebUrl": null}));
    fails(&land.project, LIVE, "set the param kebUrl");
    assert_eq!(land.shoots.names(), ["a", "b"]);
}

#[test]
fn a_row_that_paging_shifts_out_of_view_still_protects_its_shoot() {
    let rows = [strangers(100), vec![instance("shifted", "succeeded")]].concat();
    // When another row comes as one goes, not even the total gives the shift away.
    for newcomers in [vec![], vec![instance("newcomer", "provisioning")]] {
        let Some(land) = Landscape::new(rows.clone()) else { return };
        land.add_shoots(&["orphan", "shifted"]);
        let mut newcomers = Some(newcomers);
        land.keb.interfere(move |request, rows| {
            let newcomers = newcomers.take_if(|_| is_page(request, "2"))?;
            rows.remove(0);
            rows.extend(newcomers);
            None
        });

        let record = succeeds(&land.project, LIVE);

        assert_eq!(land.shoots.names(), ["shifted"]);
        assert_eq!(verdict(&record, "shifted"), "keep: KEB knows it (succeeded)");
    }
}

#[test]
fn a_shoot_that_appears_while_keb_answers_is_not_judged() {
    let Some(land) = Landscape::new(vec![]) else { return };
    let mut shoots = Some(land.shoots.clone());
    land.keb.interfere(move |_, _| {
        shoots.take()?.create(super::shoot("newborn"));
        None
    });

    succeeds(&land.project, LIVE);

    assert_eq!(land.shoots.names(), ["newborn"]);
}
