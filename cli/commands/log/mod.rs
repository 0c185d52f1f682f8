//! `consent log`.

mod cursor;
mod formats;

use std::{
    io::{self, Write as _},
    path::PathBuf,
    thread,
    time::Duration,
};

use consent_ledger::{Error, Ledger};
use consent_proof::{
    Device, Digest, Principal, ServerName, Time, api::Filter, event::Event, lookup::Untrusted,
    statement::Body,
};

use self::{
    cursor::Cursor,
    formats::{Format, Printer},
};
use crate::{
    duration,
    exit::{Exit, Failure, Result},
    history,
    output::note,
};

const PAGE: usize = 1000;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Only entries about this server
    #[arg(long, value_name = "NAME")]
    server: Option<ServerName>,
    /// Only entries that this principal signed
    #[arg(long, value_name = "NAME")]
    principal: Option<Principal>,
    /// Only entries that this principal signed, or that were done to them
    #[arg(long, value_name = "NAME")]
    person: Option<Principal>,
    /// Only entries of these kinds
    #[arg(long, value_parser = Body::KINDS, value_delimiter = ',')]
    kind: Vec<String>,
    /// Only entries about this content
    #[arg(long)]
    digest: Option<Digest>,
    /// Only entries that name this package, URL or script, such as npm:NAME
    #[arg(long)]
    identity: Option<String>,
    /// Only reports and requests of this version of a package
    #[arg(long)]
    version: Option<String>,
    /// Only reports from this machine, as `consent fleet` names it
    #[arg(long, value_name = "NAME")]
    device: Option<Device>,
    /// Only what a gateway reported in this caller's name
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only entries that name this tool, or bring content that has it
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only from this time on: 2h or 30d ago, a date, or a time, in UTC unless it says otherwise
    #[arg(long, value_name = "TIME", value_parser = duration::parse_past)]
    since: Option<Time>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = duration::parse_past, conflicts_with_all = ["follow", "cursor"])]
    until: Option<Time>,
    /// Start at this entry, wherever an earlier run stopped
    #[arg(long, value_name = "INDEX")]
    from: Option<u64>,
    /// Start at the latest COUNT, wherever an earlier run stopped
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Keep printing new entries. The next run with the same filter and format resumes where this one stops
    #[arg(long, short)]
    follow: bool,
    /// Resume from the place kept in this file, and keep it there
    #[arg(long, value_name = "FILE")]
    cursor: Option<PathBuf>,
    /// How to print the entries
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub fn run(args: Args) -> Result {
    let format = match if args.json { Format::Json } else { args.format } {
        // An array that never ends cannot be read.
        Format::Json if args.follow => Format::Jsonl,
        format => format,
    };
    let topic = Filter {
        server: args.server,
        principal: args.principal,
        person: args.person,
        kind: Some(args.kind.join(",")).filter(|kinds| !kinds.is_empty()),
        digest: args.digest,
        identity: args.identity,
        version: args.version,
        device: args.device,
        caller: args.caller,
        tool: args.tool,
        ..Filter::default()
    };
    let mut filter = Filter {
        since: args.since,
        until: args.until,
        from: args.from,
        limit: Some(PAGE),
        ..topic.clone()
    };
    filter.check().map_err(Failure::usage)?;
    let ledger = Ledger::from_env()?;
    let cursor = match args.cursor {
        Some(path) => Some(Cursor::at(path, &ledger)?),
        None if args.follow => Cursor::remembered(&ledger, &(topic, format))?,
        None => None,
    };
    let mut is_resumed = false;
    if let Some(count) = args.limit {
        let size = ledger.sync()?.head().size;
        filter.from = Some(start_of_latest(&ledger, &filter, size, count)?);
        filter.before = (!args.follow).then_some(size);
    } else if let (Some(cursor), None) = (&cursor, args.from) {
        filter.from = cursor.load()?;
        is_resumed = filter
            .from
            .inspect(|index| note!("resuming at entry {index}; --from 0 starts again"))
            .is_some();
    }
    let printer = Printer::new(format, ledger.settings().ledger, is_resumed);
    let mut listing = Listing {
        ledger,
        filter,
        cursor,
        printer,
    };
    let outcome = if args.follow {
        listing.follow()
    } else {
        listing.print_all()
    };
    match outcome {
        Ok(()) | Err(Stop::ReaderLeft) => Ok(Exit::Success),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

/// The index from which `count` matches are left in a log of `size`.
fn start_of_latest(ledger: &Ledger, filter: &Filter, size: u64, count: usize) -> Result<u64> {
    let newest_first = Filter {
        before: Some(size),
        reverse: true,
        limit: Some(count.clamp(1, PAGE)),
        ..filter.clone()
    };
    history::records(ledger, newest_first)
        .take(count)
        .try_fold(size, |_, record| Ok(record?.0.index))
}

enum Stop {
    /// The output's reader has had enough, as `head` does.
    ReaderLeft,
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

struct Listing {
    ledger: Ledger,
    filter: Filter,
    cursor: Option<Cursor>,
    printer: Printer,
}

impl Listing {
    fn print_all(&mut self) -> std::result::Result<(), Stop> {
        self.catch_up()?;
        if self.printer.is_empty_table() {
            note!(
                "No entry that you may read matches. An identity is written as in npm:NAME, with no version."
            );
        }
        write(self.printer.end())
    }

    /// Holds one page at a time, and moves the cursor only past what has been written.
    fn catch_up(&mut self) -> std::result::Result<(), Stop> {
        for page in history::walk(&self.ledger, self.filter.clone()) {
            let (page, mut text) = (page?, self.printer.start());
            let (mut held, mut ballots) = (None, None);
            for record in &page.records {
                let (entry, signed) = history::read(record)?;
                let mut event = Event::new(&entry, &signed);
                // The entries of a ledger whose head fails are still worth reading.
                if matches!(signed.statement.body, Body::Authority(_))
                    && let Ok(held) = held.get_or_insert_with(|| self.ledger.sync())
                {
                    event = event
                        .under(held.authority())
                        .counted(held.head().time, || {
                            let known = ballots
                                .take()
                                .map_or_else(|| history::ballots(&self.ledger), Ok)?;
                            Ok::<_, Failure>(ballots.insert(known).clone())
                        })?;
                }
                self.printer.add(&event, &mut text);
            }
            write(&text)?;
            let next = page.next.or(self.filter.before).unwrap_or(page.size);
            self.filter.from = Some(next);
            self.cursor
                .iter()
                .try_for_each(|cursor| cursor.save(next))?;
        }
        Ok(())
    }

    fn follow(&mut self) -> std::result::Result<(), Stop> {
        // A ledger that is away at the start is more likely a mistake than an outage.
        self.ledger.sync().map_err(Failure::from)?;
        self.catch_up()?;
        let mut is_away = false;
        loop {
            thread::sleep(POLL_INTERVAL);
            // Each head is verified, so a ledger that forks or rolls back ends the feed.
            let outage = match self.ledger.sync() {
                Ok(held) if Some(held.head().size) <= self.filter.from => None,
                Ok(_) => match self.catch_up() {
                    Err(Stop::Failed(failure))
                        if self.ledger.sync().is_err_and(|error| may_pass(&error)) =>
                    {
                        Some(failure.message)
                    }
                    // The ledger may have come back between the two requests.
                    Err(Stop::Failed(_)) => self.catch_up().map(|()| None)?,
                    other => other.map(|()| None)?,
                },
                Err(error) if may_pass(&error) => Some(error.to_string()),
                Err(error) => return Err(Failure::from(error).into()),
            };
            if !is_away && let Some(why) = &outage {
                note!("waiting: {why}");
            }
            is_away = outage.is_some();
        }
    }
}

fn may_pass(error: &Error) -> bool {
    error.is_outage() || matches!(error, Error::Untrusted(Untrusted::Lagging { .. }))
}

fn write(text: &str) -> std::result::Result<(), Stop> {
    let mut stdout = io::stdout().lock();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Stop::ReaderLeft,
            _ => Failure::incomplete(format!("the output cannot be written: {error}")).into(),
        })
}
