//! Asks the ledger, as an MCP client would at load time, whether saved tools are as approved.
//!
//! ```text
//! consent approve weather --snapshot tools.json
//! cargo run -p consent-ledger --example load_time -- weather tools.json
//! ```

use consent_ledger::{Ledger, Observation, Seen, core::json};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (name, file) = args
        .next()
        .zip(args.next())
        .ok_or("usage: load_time NAME FILE")?;
    let result = json::parse(&std::fs::read(file)?)?;
    let tools = result
        .get("tools")
        .and_then(|tools| tools.as_array())
        .ok_or("not a tools/list result")?;

    let seen = [Observation::of_tools(tools.iter().cloned())?];
    let verdict = Ledger::from_env()?.check(&name.parse()?, &Seen::snapshot(&seen))?;
    let approved = verdict
        .approved()
        .map_err(|refused| format!("{name} is refused: {refused}"))?;
    println!(
        "{name} is approved as {}",
        approved.newest().content.digest()
    );
    Ok(())
}
