//! Checks the outline of JSON that comes from outside, before a script relies on it.

use rhai::Dynamic;

use super::Api;
use crate::script::error::{Throws, invalid, quote};
use crate::script::json::MAX_DEPTH;
use crate::script::{limits, show};

pub fn declare(api: &mut Api) {
    api.declare(
        "value.has_shape(shape) -> bool",
        "Whether a value, such as a request's body or another service's answer, has the fields and types that the \
         script relies on. A shape is `\"string\"`, `\"int\"`, `\"number\"` or `\"bool\"`, an array of one shape that \
         every item has, or a map of shapes. A field whose name ends in `?` may be missing or null, and fields that \
         the shape doesn't name may be anything, so `#{}` is any map.",
    )
    .yielding()
    .example(
        r#"let shape = #{ team: "string", "members?": [#{ id: "int" }] };
[#{ team: "a" }, #{ team: "a", members: [#{ id: "7" }] }, "a"].map(|body| body.has_shape(shape))"#,
        "[true, false, false]",
    )
    .bind(|value: &mut Dynamic, shape: Dynamic| Shape::parse(&shape, 0)?.fits(value));
}

enum Shape {
    Plain(fn(&Dynamic) -> bool),
    Array(Box<Shape>),
    Map(Vec<Field>),
}

struct Field {
    name: String,
    is_optional: bool,
    shape: Shape,
}

impl Shape {
    /// All of it is read first, so that a mistake shows even where today's value has nothing to check.
    fn parse(shape: &Dynamic, depth: usize) -> Throws<Self> {
        limits::tick()?;
        if depth > MAX_DEPTH {
            return Err(invalid(format!("a shape is nested more than {MAX_DEPTH} levels deep")));
        }
        if let Ok(fields) = shape.as_map_ref() {
            let fields = fields.iter().map(|(key, shape)| {
                let name = key.strip_suffix('?').unwrap_or(key).to_owned();
                Ok(Field { name, is_optional: key.ends_with('?'), shape: Self::parse(shape, depth + 1)? })
            });
            return fields.collect::<Throws<_>>().map(Self::Map);
        }
        if let Ok(items) = shape.as_array_ref() {
            let [item] = items.as_slice() else {
                return Err(invalid("an array in a shape holds one shape, which every item must have"));
            };
            return Ok(Self::Array(Box::new(Self::parse(item, depth + 1)?)));
        }
        let no_shape =
            |found| invalid(format!("{found} is no shape: give string, int, number, bool, an array or a map"));
        let name = shape.as_immutable_string_ref().map_err(|_| no_shape(format!("this {}", show::type_name(shape))))?;
        Ok(Self::Plain(match name.as_str() {
            "string" => Dynamic::is_string,
            "int" => Dynamic::is_int,
            "number" => |value| value.is_int() || value.is_float(),
            "bool" => Dynamic::is_bool,
            other => return Err(no_shape(quote(other))),
        }))
    }

    fn fits(&self, value: &Dynamic) -> Throws<bool> {
        limits::tick()?;
        match self {
            Self::Plain(test) => Ok(test(value)),
            Self::Array(shape) => {
                let Ok(items) = value.as_array_ref() else { return Ok(false) };
                all(items.iter().map(|item| shape.fits(item)))
            }
            Self::Map(fields) => {
                let Ok(found) = value.as_map_ref() else { return Ok(false) };
                all(fields.iter().map(|field| match found.get(field.name.as_str()) {
                    Some(value) if !value.is_unit() => field.shape.fits(value),
                    _ => Ok(field.is_optional),
                }))
            }
        }
    }
}

fn all(answers: impl Iterator<Item = Throws<bool>>) -> Throws<bool> {
    for answer in answers {
        if !answer? {
            return Ok(false);
        }
    }
    Ok(true)
}
