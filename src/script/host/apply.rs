//! An apply that also removes what others have added.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Host;
use crate::effect::{Target, WriteBody, WriteOptions};
use crate::fault::Fault;
use crate::json::drop_nulls;
use crate::kubernetes::path::FieldPath;
use crate::kubernetes::{decode, exact};

impl Host {
    /// No apply can remove another manager's fields, so a patch follows it if there are any under `exact`.
    pub fn apply(
        &self,
        target: &Target,
        object: Value,
        options: &WriteOptions,
        exact: &[FieldPath],
    ) -> Result<Bytes, Fault> {
        exact::refuse_lists(&object, exact)?;
        let mut wanted = if exact.is_empty() { Value::Null } else { object.clone() };
        let json = self.write(target.clone(), WriteBody::Apply(object), options)?;
        if exact.is_empty() {
            return Ok(json);
        }
        let stored: Value = decode(&json)?;
        wanted["kind"] = stored["kind"].clone();
        drop_nulls(&mut wanted);
        let wanted = WriteBody::Apply(wanted).predict(&json!({}))?;
        let operations = exact::removals(&wanted, &stored, &self.ownership.chore.field_manager(), exact)?;
        if operations.is_empty() {
            return Ok(json);
        }
        let field = |name: &str| stored["metadata"][name].as_str();
        let mut target = target.clone();
        target.adopt_namespace(field("namespace"))?;
        let mut body =
            WriteBody::JsonPatch { name: field("name").unwrap_or_default().into(), operations: operations.into() };
        field("uid").into_iter().for_each(|uid| body.require("uid", uid));
        self.write(target, body, options)
    }
}
