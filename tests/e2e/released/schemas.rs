//! What the OpenAPI description and the JSON Schemas declare. Paths count, and the names of components don't.

use serde_json::Value;

use super::document;
use super::surface::Surface;
use crate::fleet::text;
use crate::support::{Project, control_plane};

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Adds the types and fixed values that `schema` allows at `path` and below it. `root` resolves references.
fn add_schema(surface: &mut Surface, root: &Value, path: &str, schema: &Value) {
    surface.add(path, "declared");
    for kind in list(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str) {
        surface.add(path, kind);
    }
    for value in list(&schema["enum"]).chain(schema.get("const")) {
        surface.add(path, value.to_string());
    }
    let referred = schema["$ref"].as_str().map(|reference| root.pointer(&reference[1..]).unwrap());
    for part in ["allOf", "anyOf", "oneOf"].iter().flat_map(|key| list(&schema[key])).chain(referred) {
        // Kinds of trigger or grant share keys, so each goes under the one key that marks it.
        let is_kind = schema.get("oneOf").is_some() && part["additionalProperties"] == false;
        match part["required"].as_array().map(Vec::as_slice) {
            Some([mark]) if is_kind => add_schema(surface, root, &format!("{path}({})", text(mark)), part),
            _ => add_schema(surface, root, path, part),
        }
    }
    for (key, property) in fields(&schema["properties"]) {
        add_schema(surface, root, &format!("{path}.{key}"), property);
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            add_schema(surface, root, &format!("{path}{step}"), &schema[key]);
        }
    }
}

/// Asserts that a JSON Schema declares all that the one in the fixture `file` does.
#[track_caller]
pub fn assert_declares_all(present: &Value, file: &str) {
    let [present, released] = [present, &document(file)].map(|schema| {
        let mut surface = Surface::default();
        add_schema(&mut surface, schema, "$", schema);
        surface
    });
    present.assert_keeps(&released, file);
}

fn operations(description: &Value) -> Surface {
    let mut surface = Surface::default();
    let placeholder = regex::Regex::new(r"\{\w+\}").unwrap();
    for (path, methods) in fields(&description["paths"]) {
        for (method, operation) in fields(methods) {
            let route = format!("{method} {}", placeholder.replace_all(path, "{}"));
            for parameter in list(&operation["parameters"]).filter(|parameter| parameter["in"] == "query") {
                let name = format!("{route}?{}", text(&parameter["name"]));
                add_schema(&mut surface, description, &name, &parameter["schema"]);
            }
            let answers = fields(&operation["responses"]).map(|(status, answer)| (status.as_str(), answer));
            for (part, message) in answers.chain(operation.get("requestBody").map(|body| ("request", body))) {
                surface.add(&route, part);
                for (media_type, content) in fields(&message["content"]) {
                    let name = format!("{route} {part} {media_type} $");
                    add_schema(&mut surface, description, &name, &content["schema"]);
                }
            }
        }
    }
    surface
}

#[test]
fn the_api_declares_every_route_query_status_and_field() {
    let Some(kube) = control_plane() else { return };
    let project = Project::on(kube);
    let present = project.serve(&[]).api.get("/openapi.json").ok();
    let file = "surface/openapi.yaml";
    operations(&present).assert_keeps(&operations(&document(file)), file);
}

#[test]
fn chore_files_the_config_and_test_files_keep_every_key() {
    let project = Project::offline();
    project.cli(&["definitions"]).success();
    for kind in ["chore", "config", "test"] {
        let present = serde_json::from_str(&project.read(&format!(".rhai/schemas/{kind}.schema.json"))).unwrap();
        assert_declares_all(&present, &format!("surface/{kind}.schema.yaml"));
    }
}
