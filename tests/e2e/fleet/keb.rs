//! Stand-ins for Kyma Environment Broker and the provisioner, with their quirks.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Mock, Reply, Request};

type Interference = Box<dyn FnMut(&Request, &mut Vec<Value>) -> Option<Reply> + Send>;

pub struct Keb {
    server: Mock,
    shared: Arc<Mutex<(Vec<Value>, Interference)>>,
}

pub fn instance(shoot: &str, state: &str) -> Value {
    json!({
        "instanceID": format!("instance-of-{shoot}"), "shootName": shoot, "servicePlanID": "plan-1",
        "serviceClassID": "47c9dcbf-ff30-448e-ab36-d3bad66ba281", "status": {"state": state},
    })
}

/// Live instances with no Shoot in the test, to fill pages.
pub fn strangers(count: usize) -> Vec<Value> {
    (0..count).map(|index| instance(&format!("stranger-{index}"), "succeeded")).collect()
}

impl Keb {
    pub fn start(rows: Vec<Value>) -> Self {
        let shared = Arc::new(Mutex::new((rows, Box::new(|_: &Request, _: &mut Vec<Value>| None) as Interference)));
        let handle = Arc::clone(&shared);
        let server = Mock::start(move |request| {
            let (rows, interfere) = &mut *handle.lock();
            interfere(request, rows).unwrap_or_else(|| answer(request, rows))
        });
        Self { server, shared }
    }

    /// `rule` sees each request first. It may change the rows, or answer in KEB's place.
    pub fn interfere(&self, rule: impl FnMut(&Request, &mut Vec<Value>) -> Option<Reply> + Send + 'static) {
        self.shared.lock().1 = Box::new(rule);
    }

    /// The instances that KEB was asked to deprovision.
    pub fn deprovisioned(&self) -> Vec<String> {
        let deletes = self.requests().into_iter().filter(|request| request.method == "DELETE");
        deletes.map(|request| request.path.rsplit('/').next().unwrap().to_owned()).collect()
    }
}

impl Deref for Keb {
    type Target = Mock;

    fn deref(&self) -> &Mock {
        &self.server
    }
}

fn answer(request: &Request, rows: &[Value]) -> Reply {
    match (request.method.as_str(), request.path.strip_prefix("/oauth/v2/service_instances/")) {
        ("GET", _) if request.path == "/runtimes" => list(request, rows),
        ("DELETE", Some(id)) => deprovision(request, rows.iter().find(|row| row["instanceID"] == id)),
        _ => Reply::text(404, "404 page not found"),
    }
}

fn list(request: &Request, rows: &[Value]) -> Reply {
    let number = |name, default: usize| request.param(name).map_or(default, |text| text.parse().unwrap());
    let (page, size) = (number("page", 1), number("page_size", 100));
    if page == 0 || size > 100 {
        return Reply::json(400, json!({"error": "bad page"}));
    }
    let hidden = |row: &Value| ["suspended", "deprovisioned"].iter().any(|state| row["status"]["state"] == *state);
    let found: Vec<_> = rows
        .iter()
        .filter(|row| request.param("state").as_deref() == Some("all") || !hidden(row))
        .filter(|row| request.param("shoot").is_none_or(|shoot| row["shootName"] == shoot))
        .collect();
    let data: Vec<_> = found.iter().skip((page - 1) * size).take(size).collect();
    Reply::json(200, json!({"data": data, "count": data.len(), "totalCount": found.len()}))
}

fn deprovision(request: &Request, row: Option<&Value>) -> Reply {
    let Some(row) = row else { return Reply::json(200, json!({})) };
    let names = |param, field: &str| request.param(param).is_some_and(|id| row[field] == id);
    if request.header("x-broker-api-version") != Some("2.14") {
        Reply::json(412, json!({}))
    } else if names("service_id", "serviceClassID") && names("plan_id", "servicePlanID") {
        Reply::json(202, json!({"operation": "operation-1"}))
    } else {
        Reply::json(400, json!({"description": "service_id or plan_id is missing"}))
    }
}

/// `reason` gives the error for a runtime id, if there is one. Errors come with status 200.
pub fn provisioner(reason: impl Fn(&str) -> Option<&'static str> + Send + Sync + 'static) -> Mock {
    Mock::start(move |request| {
        let body = request.json();
        let well_formed = body["query"].as_str().is_some_and(|query| query.contains("deprovisionRuntime(id: $id)"));
        let reason = match (body["variables"]["id"].as_str(), request.header("tenant")) {
            (Some(id), Some(tenant)) if well_formed && !tenant.is_empty() => reason(id),
            _ => Some("err_bad_request"),
        };
        let answer = match reason {
            Some(reason) => {
                json!({"errors": [{"message": "no", "extensions": {"error_reason": reason}}], "data": null})
            }
            None => json!({"data": {"deprovisionRuntime": "operation-1"}}),
        };
        Reply::json(200, answer)
    })
}
