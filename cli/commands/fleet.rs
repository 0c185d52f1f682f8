//! `consent fleet`.

use std::time::Duration;

use consent_ledger::{Ledger, now};
use consent_proof::{
    Format, Principal, Time,
    text::{clip, listed, visible},
};
use consent_verdict::{
    block::{Component, Spec},
    fleet::{Cover, Exposed, Exposure, ExposureQuery, FleetQuery, Machine, Overview, Risk, Usage},
};

use crate::{
    duration,
    exit::{Exit, Failure, Result},
    holdings::{self, Holding},
    output::{self, command_line, note, out},
};

/// How many machines of a kind, and how many servers, the overview names.
const MAX_ROWS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Who has or ran this: npm:NAME[@RANGE], pypi:NAME[@RANGE], oci:NAME, a URL, a digest, or a server's name
    spec: Option<String>,
    /// When it was published, so that a version which floated only before then is left out
    #[arg(long, value_name = "TIME", value_parser = duration::parse_past, requires = "spec")]
    published: Option<Time>,
    /// Show this principal's machines, with every entry
    #[arg(long, value_name = "NAME", conflicts_with = "spec")]
    principal: Option<Principal>,
    /// How long without an inventory makes a machine silent [default: 10d]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    silent_after: Option<Duration>,
    /// Print JSON, with every machine
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result {
    let silent_after = args.silent_after.map(|length| length.as_secs());
    let mut query = ExposureQuery {
        silent_after,
        published: args.published,
        ..ExposureQuery::default()
    };
    match args
        .spec
        .as_deref()
        .map(|text| (text, text.parse::<Spec>()))
    {
        Some((_, Ok(spec))) => query.spec = Some(spec.to_string()),
        // A mistyped spec must not pass for a server that nobody has.
        Some((text, Err(error))) if text.contains([':', '@']) => return Err(Failure::usage(error)),
        Some((text, Err(_))) => query.server = Some(text.parse().map_err(Failure::usage)?),
        None => {}
    }
    let ledger = Ledger::from_env()?;
    let held = ledger.sync()?;
    query.since = held.head().size;
    if held.authority().format() == Format::One {
        note!("In format 1 no machine can list its servers, and a report names no device.");
    }
    if args.spec.is_none() {
        let overview = ledger.fleet(&FleetQuery {
            principal: args.principal.clone(),
            silent_after,
            since: query.since,
        })?;
        match &args.principal {
            _ if args.json => output::json(&overview),
            Some(name) => print_machines_of(name, &overview.machines),
            None => print_overview(&overview),
        }
        return Ok(Exit::Success);
    }
    if let Some(Ok(spec)) = query.spec.as_deref().map(str::parse::<Spec>) {
        query.within = unlocked_with(&ledger, &spec)?;
    }
    let exposure = ledger.exposure(&query)?;
    if let Some(name) = &query.server
        && exposure.rows.is_empty()
        && exposure.reviews.is_empty()
    {
        return Err(Failure::usage(format!(
            "no server has been approved or reported as {name}; for a package, write npm:{name} or pypi:{name}"
        )));
    }
    if args.json {
        output::json(&exposure);
    } else {
        print_exposure(&query, &exposure);
    }
    Ok(Exit::Success)
}

/// The identities that have no lock and depend on the package of `spec`, a line each. The ledger
/// cannot know them.
fn unlocked_with(ledger: &Ledger, spec: &Spec) -> Result<String> {
    if !matches!(spec.named(), Component::Package { .. }) {
        return Ok(String::new());
    }
    let is_it = |part: &Component| part.without_version() == *spec.named();
    let is_known = |holding: &Holding| holding.components.iter().any(is_it);
    let mut holdings = holdings::read(ledger, is_known)?;
    let own = spec.named().to_string();
    holdings.retain(|it| it.lacks_signed_lock() && it.identity != own && is_known(it));
    let identities = Vec::from_iter(holdings.iter().map(|it| it.identity.as_str()));
    Ok(identities.join("\n"))
}

fn print_overview(
    Overview {
        coverage,
        machines,
        servers,
    }: &Overview,
) {
    out!(
        "{}: {} guarded, {} unguarded, {} silent, {} never listed.\n{} of {} have a guard.",
        counted(coverage.machines(), "machine"),
        coverage.guarded,
        coverage.unguarded,
        coverage.silent,
        coverage.unlisted,
        coverage.entries.saturating_sub(coverage.unguarded_entries),
        counted(coverage.entries, "config entry"),
    );
    for (cover, heading) in [
        (Cover::Unguarded, "Unguarded"),
        (Cover::Silent, "Silent"),
        (Cover::Unlisted, "Never listed"),
    ] {
        let rows = machines.iter().filter(|machine| machine.cover == cover);
        let rows = rows.map(|machine| [machine.who.to_string(), machine.trouble(now())]);
        print_some(&[heading, ""], rows.collect());
    }
    let heading = [
        "Server",
        "Machines",
        "Unguarded",
        "Unapproved",
        "Ran",
        "Versions",
    ];
    print_some(&heading, servers.iter().map(usage_row).collect());
    if coverage.unlisted > 0 {
        note!("\nA machine lists its servers with `consent scan --report`.");
    }
}

fn usage_row(usage: &Usage) -> [String; 6] {
    [
        usage.identity.clone(),
        usage.listed.to_string(),
        usage.unguarded.to_string(),
        usage.unapproved.to_string(),
        usage.ran.to_string(),
        listed(&usage.versions, 40),
    ]
}

fn print_machines_of(name: &Principal, machines: &[Machine]) {
    if machines.is_empty() {
        out!("{name} has no machine whose key is in force.");
    }
    for machine in machines {
        let listed = machine
            .listed
            .map(|at| format!(", by entry {} of {}", at.index, minute(at.time)));
        out!(
            "{}: {}{}",
            machine.who,
            machine.cover,
            listed.unwrap_or_default()
        );
        let rows = machine.entries.iter().map(|entry| {
            let guard = if entry.guarded {
                "guarded"
            } else {
                "unguarded"
            };
            let label = format!("  {}", entry.label);
            [
                label,
                entry.client.clone(),
                entry.release(),
                guard.into(),
                entry.verdict.replace('_', " "),
            ]
        });
        print_table(&Vec::from_iter(rows));
        for config in &machine.unread {
            out!("  could not read {}", visible(config));
        }
    }
}

fn print_exposure(query: &ExposureQuery, exposure: &Exposure) {
    let (rows, missed_until) = (&exposure.rows, &exposure.missed_until);
    let (ran, may_have) = exposure.people();
    let suspect = query
        .spec
        .as_deref()
        .or(query.server.as_ref().map(|name| name.as_str()));
    out!(
        "{}: {} ran it, and {} more may have.\nMachines now: {} exposed, {} possibly exposed, {} stopped, {} rid of it.",
        suspect.unwrap_or_default(),
        counted(ran.len(), "person"),
        may_have.len(),
        exposure.count(Risk::Exposed),
        exposure.count(Risk::PossiblyExposed),
        exposure.count(Risk::Stopped),
        exposure.count(Risk::Gone),
    );
    if !rows.is_empty() {
        let heading = ["Who", "What", "Now", "From", "Until", "Entry", "Server"].map(String::from);
        out!("");
        print_table(&Vec::from_iter(
            [heading].into_iter().chain(rows.iter().map(exposed_row)),
        ));
    }
    let reviewers = exposure.reviewers();
    if !reviewers.is_empty() {
        let names = listed(&reviewers, 400);
        out!("\nA request or a review may have started it too, for: {names}");
    }
    let blind = exposure.blind.to_string();
    if !blind.is_empty() {
        out!("\nMachines that could have it all the same: {blind}.");
        if !exposure.unheld.is_empty() {
            let names = Vec::from_iter(exposure.unheld.iter().map(ToString::to_string));
            out!("  With no lock: {}", visible(&listed(&names, 400)));
        }
        out!("  `consent fleet` names those that are silent or never listed.");
    }
    if exposure.count(Risk::Exposed) > 0 {
        let words = match (&query.spec, suspect) {
            (Some(spec), _) => ["block", spec],
            (None, name) => ["revoke", name.unwrap_or_default()],
        };
        out!("\nNext:\n  consent {}", command_line(words));
    } else if let Some(time) = missed_until.filter(|time| *time > now()) {
        out!(
            "\nA guard that cannot reach the ledger may still run it until {}.",
            minute(time.plus(60))
        );
    }
}

fn exposed_row(row: &Exposed) -> [String; 7] {
    let mut server = listed(&row.releases, 100);
    if !row.through.is_empty() {
        server += &format!(", which has {}", listed(&row.through, 100));
    }
    let until = match row.until {
        Some(time) => minute(time),
        None if row.risk.is_open() => "now".into(),
        None => format!("{} or later", minute(row.last)),
    };
    [
        row.who.to_string(),
        row.contact.to_string(),
        format!("{}: {}", row.risk, row.why),
        minute(row.first.time),
        until,
        row.first.index.to_string(),
        server,
    ]
}

fn minute(time: Time) -> String {
    time.format("%Y-%m-%dT%H:%MZ")
}

fn counted(count: usize, noun: &str) -> String {
    let noun = match noun {
        _ if count == 1 => noun.into(),
        "person" => "people".into(),
        "config entry" => "config entries".into(),
        _ => format!("{noun}s"),
    };
    format!("{count} {noun}")
}

/// Prints the first of `rows` under `heading`, unless there are none.
fn print_some<const N: usize>(heading: &[&str; N], mut rows: Vec<[String; N]>) {
    if rows.is_empty() {
        return;
    }
    let more = rows.len().saturating_sub(MAX_ROWS);
    rows.truncate(MAX_ROWS);
    for first in rows.iter_mut().filter_map(|row| row.first_mut()) {
        first.insert_str(0, "  ");
    }
    rows.insert(0, heading.map(String::from));
    out!("");
    print_table(&rows);
    if more > 0 {
        out!("  and {more} more; --json lists them");
    }
}

/// The cells are other people's text, so none can start a line or push a column far out.
fn print_table<const N: usize>(rows: &[[String; N]]) {
    let shown = |cell: &String| visible(&clip(cell, 240)).into_owned();
    let rows = Vec::from_iter(rows.iter().map(|row| row.each_ref().map(shown)));
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, 60);
        }
    }
    let lines = rows.iter().map(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:<width$}  "));
        String::from_iter(cells).trim_end().to_owned()
    });
    if !rows.is_empty() {
        out!("{}", Vec::from_iter(lines).join("\n"));
    }
}
