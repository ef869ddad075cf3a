//! Certificates and random values, and that no newer function takes the place of a script's own.

use serde_json::json;

use super::{World, certificate};
use crate::fault::ErrorKind;
use crate::script::{engine, reference};

#[test]
fn the_first_certificate_of_a_chain_is_read_whatever_surrounds_it() {
    let mut world = World::new();
    let other = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap();
    let chain = format!("a comment\n{}{}{}", other.signing_key.serialize_pem(), certificate(), other.cert.pem());
    world.spec.params.insert("pem".into(), chain.replace('\n', "\r\n").into());
    let read =
        world.value("let it = parse_certificate(params.pem); [it.dnsNames, it.ipAddresses, it.notAfter, it.isCa]");
    assert_eq!(read, json!([["web.example.com"], ["10.0.0.7"], "2026-03-20T00:00:00.000000Z", false]));
    for wrong in [
        r#""""#,
        "()",
        "base64_encode(params.pem)",
        r#""-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----""#,
    ] {
        assert_eq!(world.error(&format!("parse_certificate({wrong})")).kind, ErrorKind::Invalid, "{wrong}");
    }
}

#[test]
fn random_text_fits_a_name_and_has_a_bound() {
    let world = World::new();
    assert_eq!(world.value(r#"random_text(1024).matches("^[a-z2-7]+$") && random_text(20) != random_text(20)"#), true);
    for length in [0, -1, 1025, i64::MAX] {
        assert_eq!(world.error(&format!("random_text({length})")).kind, ErrorKind::Invalid, "{length}");
    }
}

#[test]
fn a_scripts_own_function_wins_over_each_that_came_after_the_first_release() {
    let released = include_str!("../../../tests/e2e/released/8ac7084/surface/functions.txt");
    let newer = reference()
        .iter()
        .filter(|doc| doc.signature.contains('(') && !released.contains(&format!("\n{}: ", doc.name)));
    let mut world = World::new();
    let mut tried = 0;
    // No script can define a function with `::` in its name.
    for name in newer.map(|doc| doc.name).filter(|name| !name.contains("::")) {
        for arity in (0..8).filter(|arity| engine::arities()[name] & (1 << arity) != 0) {
            let list = |count: usize| (0..count).map(|n| format!("a{n}")).collect::<Vec<_>>().join(", ");
            let given = |count: usize| vec!["[]"; count].join(", ");
            let (own, call) = (format!("fn {name}({}) {{ 7 }}", list(arity)), format!("{name}({})", given(arity)));
            world.library("uses", &format!("fn work() {{ {call} }}"));
            world.library("has", &format!("{own} fn work() {{ {call} }}"));
            let mut scripts = vec![
                format!("{own} {call}"),
                format!("import \"uses\" as lib; {own} lib::work()"),
                "import \"has\" as lib; lib::work()".into(),
                format!("let object = #{{ {name}: |{}| 7 }}; object.{call}", list(arity)),
            ];
            if let Some(rest) = arity.checked_sub(1) {
                scripts.push(format!("fn {name}({}) {{ 7 }} [].{name}({})", list(rest), given(rest)));
            }
            for script in scripts {
                assert_eq!((world.problems(&script), world.value(&script)), (vec![], json!(7)), "{script}");
                tried += 1;
            }
        }
    }
    assert!(tried > 20);
}

#[test]
fn a_time_is_read_by_a_pattern_whole_and_never_with_a_short_year() {
    let world = World::new();
    let read = |text: &str| format!(r#"parse_time("{text}", ["%Y-%m-%d", "%Y-%m-%d %H:%M %z"]).rfc3339()"#);
    assert_eq!(world.value(&read("2030-1-7")), "2030-01-07T00:00:00Z");
    assert_eq!(world.value(&read("2030-01-07 09:30 +0100")), "2030-01-07T08:30:00Z");
    for text in ["30-01-17", "-2030-01-17", "2030-02-30", "2030-01-17 soon", "2030-01", ""] {
        assert!(world.error(&read(text)).message.contains("is not a time"), "{text}");
    }
    assert!(world.error(&read("30-01-17")).message.contains("four digits"));
    assert!(world.error(&read("2030-02-30")).message.contains("no such day"));
    assert!(world.error(r#"parse_time("2030-01-07", "%Y-%m-%K")"#).message.contains("bad time format"));
    let zoned = r#"parse_time("2030-01-07 09:30 Europe/Berlin", "%Y-%m-%d %H:%M %Q")"#;
    assert!(world.error(zoned).message.contains("use `%z`"));
}
