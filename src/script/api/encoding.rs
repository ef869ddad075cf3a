//! JSON, YAML, base64, SHA-256 and URL encoding.

use std::fmt::Write;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use rhai::{Blob, Dynamic, Map};
use serde_json::Value;

use super::Api;
use crate::config::yaml;
use crate::encoding::{sha256_hex, url_encode};
use crate::fault::Fault;
use crate::script::error::{Throws, invalid, throw};
use crate::script::show::{self, Text};
use crate::script::{json, limits};

pub fn declare(api: &mut Api) {
    api.declare("to_json(value) -> string", "Compact JSON with sorted keys. `()` becomes null, and a blob base64.")
        .example(r#"to_json(#{ b: [1, ()], a: "x" })"#, r#""{\"a\":\"x\",\"b\":[1,null]}""#)
        .bind(|value: &mut Dynamic| to_json(json::encode(value)))
        .bind(|fields: &mut Map| to_json(json::encode_map(fields).map(Value::Object)));

    api.declare("parse_json(text)", "Reads any JSON value.")
        .example(r#"parse_json(`{"replicas": 3}`).replicas"#, "3")
        .bind(|text: &str| json::parse(text.as_bytes()));

    api.declare("to_yaml(value) -> string", "One YAML document.")
        .example(r#"to_yaml(#{ port: 80, debug_mode: "no" })"#, r#""debug_mode: \"no\"\nport: 80\n""#)
        .bind(|value: &mut Dynamic| -> Throws<String> {
            let mut text = Text::default();
            let value = json::encode(value).map_err(|fault| throw(&fault))?;
            let written =
                serde_saphyr::to_fmt_writer_with_options(&mut text, &value, yaml::options_for_kubectl(&value));
            limits::reserve(0)?;
            written.map(|()| text.0).map_err(|error| invalid(format!("this has no YAML form: {error}")))
        });

    api.declare(
        "parse_yaml(text)",
        "Reads one YAML document of up to 1 MiB, as `kubectl` would. But a key stays as it is written, where `kubectl` \
         makes `true` of `on` and `y`.",
    )
    .example(r#"parse_yaml("ports: [80, 443]").ports"#, "[80, 443]")
    .bind(|text: &str| -> Throws<Dynamic> {
        // The parser's message could quote part of a Secret, which masking wouldn't recognise.
        let wrong = |line: Option<u32>| match line {
            Some(line) => invalid(format!("this is not one YAML document: see its line {line}")),
            None => invalid("this is not one YAML document of up to 1 MiB"),
        };
        json::decode(&yaml::parse_manifest(text).map_err(|problem| wrong(problem.line))?)
    });

    api.declare("base64_encode(data) -> string", "Encodes a string or a blob, as a Secret's `data` needs it.")
        .example(r#"base64_encode("hello")"#, r#""aGVsbG8=""#)
        .bind(|text: &str| STANDARD.encode(text))
        .bind(|bytes: &mut Blob| STANDARD.encode(bytes));

    api.declare("base64_decode(text) -> string", "Decodes to a string, and throws if that is not UTF-8.")
        .example(r#"base64_decode("aGVsbG8=")"#, r#""hello""#)
        .bind(|text: &str| {
            String::from_utf8(base64_decode(text)?)
                .map_err(|_| invalid("the decoded data is not text: use `base64_decode_blob`"))
        });

    api.declare("base64_decode_blob(text) -> blob", "Decodes to bytes.")
        .example(r#"base64_decode_blob("/wA=").to_array()"#, "[255, 0]")
        .bind(base64_decode);

    api.declare("sha256(data) -> string", "The hash of a string or a blob, in hex. For a map, hash its `to_json`.")
        .example(r#"sha256("abc").sub_string(0, 16)"#, r#""ba7816bf8f01cfea""#)
        .bind(|text: &str| sha256_hex(text.as_bytes()))
        .bind(|bytes: &mut Blob| sha256_hex(bytes));

    api.declare("url_encode(text) -> string", "Escapes text for one segment of a URL's path, or one query value.")
        .example(r#"url_encode("a/b c")"#, r#""a%2Fb%20c""#)
        .bind(|text: &str| url_encode(text).to_string());

    api.declare("url_decode(text) -> string", "Undoes percent escapes.")
        .example(r#"url_decode("a%2Fb%20c")"#, r#""a/b c""#)
        .bind(|text: &str| {
            let decoded = percent_decode_str(text).decode_utf8();
            decoded.map(|text| text.into_owned()).map_err(|_| invalid("the decoded URL is not UTF-8"))
        });
}

fn to_json(value: Result<Value, Fault>) -> Throws<String> {
    let value = value.map_err(|fault| throw(&fault))?;
    show::written(|text| write!(text, "{value}"))
}

fn base64_decode(text: &str) -> Throws<Blob> {
    let packed: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    STANDARD.decode(packed).map_err(|_| invalid("this is not base64"))
}
