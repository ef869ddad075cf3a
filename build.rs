//! Links the release binary with `layout.ld`, so that a daemon keeps less of its code in memory.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=layout.ld");
    if var("PROFILE")? != "release" || var("CARGO_CFG_TARGET_OS")? != "linux" || var("CARGO_CFG_FUZZING").is_ok() {
        return Ok(());
    }
    let script = format!("-T{}/layout.ld", var("CARGO_MANIFEST_DIR")?);
    if links_with(&script)? {
        println!("cargo::rustc-link-arg-bins={script}");
    } else {
        println!(
            "cargo::warning=this linker can't use layout.ld, so the daemon will take more memory: use lld or GNU ld"
        );
    }
    Ok(())
}

/// Tries the argument on an empty program, as gold and mold know too little of the script language.
fn links_with(argument: &str) -> Result<bool, Box<dyn std::error::Error>> {
    let source = Path::new(&var("OUT_DIR")?).join("empty.rs");
    std::fs::write(&source, "fn main() {}")?;
    let rustc = Command::new(var("RUSTC")?)
        .args([&source, Path::new("-o"), &source.with_extension("out")])
        .args(["--target", &var("TARGET")?, &format!("-Clink-arg={argument}")])
        .args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()))
        .args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .output()?;
    Ok(rustc.status.success())
}
