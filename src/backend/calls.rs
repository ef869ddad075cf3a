//! Blocking calls to clusters, the store and other servers, none of which outlasts the run's deadline.

use std::sync::Arc;

use super::requests::{self, Mode};
use super::{HttpRequest, Transport};
use crate::chore::permission::{Access, Verb};
use crate::cluster::lease::Fence;
use crate::cluster::state::Store;
use crate::cluster::{Answer, Cluster, Clusters, Request};
use crate::duration;
use crate::effect::{Delete, HttpBody, HttpCall, HttpReply, Logs, Reply, Target};
use crate::encoding::without_query;
use crate::fault::{Cause, Fault};
use crate::kubernetes::Api;
use crate::run::Deadline;

const MAX_LOG_BYTES: usize = 1 << 20;

pub struct Calls {
    pub clusters: Clusters,
    pub store: Store,
    pub transport: Arc<dyn Transport>,
    pub runtime: tokio::runtime::Handle,
    pub deadline: Deadline,
    pub fence: Fence,
}

impl Calls {
    pub fn wait<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                answer = call => answer,
                fault = self.deadline.passed() => Err(fault),
            }
        })
    }

    pub fn resolve(&self, target: &Target) -> Result<(&Cluster, Arc<Api>), Fault> {
        let cluster = self.clusters.get(&target.cluster)?;
        Ok((cluster, self.wait(cluster.resolve(&target.resource))?))
    }

    pub fn send(&self, cluster: &Cluster, request: Request, access: &Access<'_>) -> Result<Answer, Fault> {
        // On the runtime, the exchange wakes this thread once. Polled from here, it would at each of its steps.
        let cluster = cluster.clone();
        let mut task = self.runtime.spawn(async move { cluster.exchange(request).await });
        let answer = self.wait(async { (&mut task).await.map_err(|_| Fault::unavailable("the daemon is stopping"))? });
        task.abort();
        answer.map_err(|fault| in_call(fault, access))
    }

    /// For a dry run, which has changed nothing even if it gets no answer.
    pub fn try_send(&self, cluster: &Cluster, request: Request, access: &Access<'_>) -> Result<Answer, Fault> {
        self.send(cluster, request, access).map_err(|mut fault| {
            fault.cause.take_if(|cause| *cause == Cause::MayHaveApplied);
            fault
        })
    }

    pub fn try_delete(&self, delete: &Delete) -> Result<Reply, Fault> {
        let (cluster, api) = self.resolve(&delete.target)?;
        match self.try_send(cluster, requests::delete(&api, delete, Mode::DryRun), &delete.access()) {
            Ok(_) => Ok(Reply::Deleted { unverified: false }),
            Err(fault) if fault.is_missing_object() => Ok(Reply::AlreadyGone),
            Err(fault) => Err(fault),
        }
    }

    pub fn logs(&self, logs: &Logs) -> Result<Reply, Fault> {
        let (cluster, api) = self.resolve(&logs.target)?;
        let access = logs.target.access(Verb::Get, &logs.pod);
        let body = self.send(cluster, requests::logs(&api, logs, MAX_LOG_BYTES), &access)?.body;
        Ok(Reply::Logs { text: String::from_utf8_lossy(&body).into(), is_cut: body.len() >= MAX_LOG_BYTES })
    }

    /// Waits for a call on the store that concerns `key`.
    pub fn state<T>(&self, key: &str, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.wait(call).map_err(|fault| in_call(fault, format_args!("state `{key}`")))
    }

    pub fn http(&self, call: &HttpCall) -> Result<HttpReply, Fault> {
        let request = HttpRequest {
            method: call.parsed_method()?,
            url: call.url.clone(),
            headers: call.parsed_headers()?,
            body: call.body.as_ref().map(HttpBody::bytes).unwrap_or_default(),
            credential: call.credential.clone(),
        };
        let timeout = call.timeout.min(self.deadline.timeout());
        let fence = if request.method.is_safe() { Fence::open() } else { self.fence.clone() };
        let answered = self.wait(async {
            let sent = fence.within(tokio::time::timeout(timeout, self.transport.send(request))).await?;
            sent.unwrap_or_else(|_| Err(Fault::unavailable(format!("no answer within {}", duration::format(timeout)))))
        });
        let response =
            answered.map_err(|fault| fault.in_call(format!("{} {}", call.method, without_query(&call.url))))?;
        Ok(HttpReply { status: response.status, headers: response.headers, body: response.body, sent: true })
    }
}

/// Says which call failed, unless it was the run as a whole that reached a limit.
pub fn in_call(fault: Fault, call: impl std::fmt::Display) -> Fault {
    if fault.kind.is_fatal() { fault } else { fault.in_call(call) }
}

/// When the run is ended during a write, the request may well have left.
pub fn doubt_if_cut_short(fault: Fault) -> Fault {
    if fault.kind.is_fatal() { fault.because(Cause::MayHaveApplied) } else { fault }
}
