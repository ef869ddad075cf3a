//! Writes the status of an event's object, and only if that would change it.

use serde_json::{Map, Value, json};

use super::{Host, Owner};
use crate::effect::{WriteBody, WriteOptions};
use crate::fault::Fault;
use crate::json::drop_nulls;
use crate::kubernetes::decode;
use crate::kubernetes::resource::builtin;

impl Host {
    /// Returns whether it wrote. A cache would not do for the comparison, since it may lack the last run's write.
    pub fn report_status(&self, owner: &Owner, mut fields: Map<String, Value>) -> Result<bool, Fault> {
        let conditions = match fields.remove("conditions") {
            None => Vec::new(),
            Some(Value::Array(conditions)) => {
                conditions.into_iter().map(|it| complete(it, owner)).collect::<Result<_, _>>()?
            }
            Some(_) => return Err(Fault::invalid("`conditions` must be an array")),
        };
        self.despite_conflicts(&WriteOptions::default(), |options, _| {
            let Some(object) = owner.read_again(self)? else { return Ok(false) };
            let mut stored = decode::<Value>(&object.json)?["status"].take();
            let mut patch = Value::from(fields.clone());
            if !conditions.is_empty() {
                patch["conditions"] = self.laid_over(&stored["conditions"], &conditions)?.into();
            }
            let mut changed = stored.clone();
            json_patch::merge(&mut changed, &patch);

            [&mut changed, &mut stored].into_iter().for_each(drop_nulls);
            if changed == stored || stored.is_null() && changed == json!({}) {
                return Ok(false);
            }
            // A merge patch replaces the whole list of conditions, so it must be the list that was read.
            let patch = json!({"metadata": {"resourceVersion": object.resource_version}, "status": patch});
            let body = WriteBody::Merge { name: owner.name.clone(), patch };
            let written = match self.write(owner.target.with_subresource(Some("status")), body, options) {
                Err(fault) if fault.is_missing_object() => return Ok(false),
                written => written?,
            };
            let kept = decode::<Value>(&written)?["status"].take();
            let is_custom = builtin::find(&owner.target.resource).is_none();
            if let Some(field) =
                changed.as_object().into_iter().flat_map(Map::keys).find(|field| is_custom && kept[field].is_null())
            {
                return Err(Fault::invalid(format!(
                    "the API server has dropped `status.{field}`: add it to the schema of the CRD"
                )));
            }
            Ok(kept != stored)
        })
    }

    fn laid_over(&self, stored: &Value, conditions: &[Value]) -> Result<Vec<Value>, Fault> {
        let mut all = stored.as_array().cloned().unwrap_or_default();
        for mut condition in conditions.iter().cloned() {
            // Scripts put errors here, and many may read a status who may read no Secret.
            condition["message"] = self.mask(condition["message"].as_str().unwrap_or_default())?.into();
            let index = all.iter().position(|old| old["type"] == condition["type"]);
            if condition["lastTransitionTime"].is_null() {
                let unchanged = index.map(|index| &all[index]).filter(|old| old["status"] == condition["status"]);
                condition["lastTransitionTime"] = match unchanged.and_then(|old| old.get("lastTransitionTime")) {
                    Some(since) => since.clone(),
                    None => format!("{:.0}", self.now()?).into(),
                };
            }
            match index {
                Some(index) => all[index] = condition,
                None => all.push(condition),
            }
        }
        Ok(all)
    }
}

/// The generation is the one that the script saw, whatever the object has come to since.
fn complete(given: Value, owner: &Owner) -> Result<Value, Fault> {
    let status = match &given["status"] {
        Value::Bool(true) => "True",
        Value::Bool(false) => "False",
        other => other.as_str().unwrap_or_default(),
    };
    let is_filled = |field: &str| given[field].as_str().is_some_and(|text| !text.is_empty());
    if !["True", "False", "Unknown"].contains(&status) || !is_filled("type") || !is_filled("reason") {
        return Err(Fault::invalid(
            "a condition needs a `type`, a `reason`, and a `status` of true, false or \"Unknown\"",
        ));
    }
    let mut condition = json!({"message": ""});
    let generation = json!({"observedGeneration": owner.object["metadata"]["generation"]});
    for fields in [&generation, &given, &json!({"status": status})] {
        json_patch::merge(&mut condition, fields);
    }
    Ok(condition)
}
