//! Has the linker put the functions that a guard runs side by side. The kernel maps a program's
//! code in large runs, so scattered they would make most of it resident in every guard.

use std::{env, fs, io, path::Path};

/// The start of each such function's symbol. `benches/order` writes it; a stale line does no harm.
const ORDER: &str = "cli/guard.order";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={ORDER}");
    let var = |name| env::var(name).unwrap_or_default();
    // Not every linker takes such a script, but those that Rust picks do.
    let has_own_linker =
        !var("RUSTC_LINKER").is_empty() || var("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if var("PROFILE") != "release" || !var("TARGET").ends_with("-linux-gnu") || has_own_linker {
        return Ok(());
    }
    let sections: String = fs::read_to_string(ORDER)?
        .lines()
        .map(|start| format!(".text.{start}* .text.unlikely.{start}*\n"))
        .collect();
    let script = Path::new(&var("OUT_DIR")).join("guard.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.guard : {{ *({sections}) }} }} INSERT BEFORE .text;"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
