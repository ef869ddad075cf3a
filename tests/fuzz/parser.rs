//! Feeds libFuzzer's input to the parser that `PARSER` names, starting from its seeds.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use kubechore::fuzz::{PARSERS, Parser};

static PARSER: LazyLock<&Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    PARSERS.iter().find(|parser| parser.name == name).unwrap_or_else(|| {
        println!("{}", PARSERS.map(|parser| parser.name).join("\n"));
        std::process::exit(2)
    })
});

fn plant_seeds() {
    for (number, seed) in PARSER.seeds.iter().enumerate() {
        std::fs::write(Path::new("corpus").join(format!("seed-{number}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        (PARSER.check)(text);
    }
});
