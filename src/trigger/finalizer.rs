//! Adds and releases a chore's finalizer, and leaves all others as they are.

use std::sync::Arc;

use serde_json::json;

use crate::cluster::lease::Fence;
use crate::cluster::{Cluster, PatchKind, Request};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::Object;
use crate::kubernetes::resource::ResourceName;

const MAX_CONFLICTS: u32 = 10;

pub struct Finalizer<'a> {
    pub cluster: &'a Cluster,
    pub resource: &'a ResourceName,
    pub name: &'a str,
    pub fence: &'a Fence,
}

impl Finalizer<'_> {
    /// Returns the written object, or `None` if there was nothing to write.
    pub async fn set(&self, mut object: Arc<Object>, present: bool) -> Result<Option<Object>, Fault> {
        let mut conflicts = 0;
        while object.has_finalizer(self.name) != present && !(present && object.deleting) {
            let path = self.cluster.resolve(self.resource).await?.path(object.namespace.as_deref(), &object.name, None);
            let others = object.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != self.name);
            let finalizers: Vec<&str> = others.chain(present.then_some(self.name)).collect();
            // A merge patch replaces the whole list, so it must be the list that was read.
            let patch = json!({"metadata": {"resourceVersion": object.resource_version, "finalizers": finalizers}});
            let request =
                Request::patch(&path, PatchKind::Merge, &patch).query("fieldManager", "kubechore").fenced(self.fence);
            match self.cluster.send_optional(request).await {
                Ok(written) => return written.map(Object::parse).transpose(),
                Err(fault) if fault.kind == ErrorKind::Conflict && conflicts < MAX_CONFLICTS => conflicts += 1,
                Err(fault) => return Err(fault.during(format!("finalizer {}", self.name))),
            }
            let current =
                self.cluster.send_optional(Request::get(path).metadata_only()).await?.map(Object::parse).transpose()?;
            let Some(current) = current.filter(|current| current.uid == object.uid) else { break };
            object = Arc::new(current);
        }
        Ok(None)
    }
}
