//! The logs of Pods, which a real server gets from their nodes.

use super::Embedded;
use super::call::Call;
use super::catalog::items;
use super::refusal::Refusal;

pub struct Log {
    pub namespace: String,
    pub pod: String,
    /// `None` stands for any.
    pub container: Option<String>,
    pub previous: bool,
    pub text: String,
}

impl Embedded {
    /// The first that fits a request answers it.
    pub fn add_log(&self, log: Log) {
        self.0.logs.lock().push(log);
    }

    /// Its lines have no times, so `sinceSeconds` leaves none out.
    pub(super) fn log(&self, call: &Call) -> Result<Vec<u8>, Refusal> {
        let logs = self.0.logs.lock();
        let fits = |log: &&Log| {
            (&log.namespace, &log.pod) == (&call.key.namespace, &call.key.name)
                && log.container.as_ref().is_none_or(|container| container == call.param("container"))
                && log.previous == (call.param("previous") == "true")
        };
        let Some(log) = logs.iter().find(fits) else { return self.empty_log(call) };
        let bound = |name: &str| call.param(name).parse().unwrap_or(usize::MAX);
        let lines: Vec<&str> = log.text.split_inclusive('\n').collect();
        let tail = lines[lines.len().saturating_sub(bound("tailLines"))..].concat();
        Ok(tail.bytes().take(bound("limitBytes")).collect())
    }

    fn empty_log(&self, call: &Call) -> Result<Vec<u8>, Refusal> {
        let (pod, wanted) = (self.existing(call)?, call.param("container"));
        let named = |list: &str| Vec::from_iter(items(&pod.object["spec"][list]).filter_map(|it| it["name"].as_str()));
        let (main, name) = (named("containers"), &call.key.name);
        let all = [main.clone(), named("initContainers"), named("ephemeralContainers")].concat();
        match wanted {
            "" if main.len() > 1 => {
                Err(Refusal::new(400, format!("a container name must be specified for pod {name}")))
            }
            _ if wanted.is_empty() || main.is_empty() || all.contains(&wanted) => Ok(Vec::new()),
            _ => Err(Refusal::new(400, format!("container {wanted} is not valid for pod {name}"))),
        }
    }
}
