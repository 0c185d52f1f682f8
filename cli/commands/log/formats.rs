//! Entries as text. In each format an entry's own text can start no line, cell or escape sequence.

use std::{fmt::Write as _, mem};

use consent_proof::{
    Digest, csv,
    event::Event,
    text::{self, visible, visible_json},
};
use consent_review::ocsf;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
pub(super) enum Format {
    /// For a terminal
    Table,
    /// One array of whole records
    Json,
    /// A whole record on each line
    Jsonl,
    /// For a spreadsheet
    Csv,
    /// An Open Cybersecurity Schema Framework event on each line, for a SIEM
    Ocsf,
}

pub(super) struct Printer {
    format: Format,
    ledger: Digest,
    opening: &'static str,
    is_first: bool,
}

impl Printer {
    /// A listing that `is_resumed` continues a file that has its header.
    pub(super) fn new(format: Format, ledger: Digest, is_resumed: bool) -> Self {
        let opening = match format {
            Format::Json => "[",
            Format::Csv if !is_resumed => csv::HEADER,
            _ => "",
        };
        Self {
            format,
            ledger,
            opening,
            is_first: true,
        }
    }

    /// What goes before the next page.
    pub(super) fn start(&mut self) -> String {
        mem::take(&mut self.opening).into()
    }

    pub(super) fn add(&mut self, event: &Event<'_>, out: &mut String) {
        let is_first = mem::replace(&mut self.is_first, false);
        match self.format {
            Format::Table => table_row(event, out),
            Format::Json => {
                _ = write!(
                    out,
                    "{}\n{}",
                    if is_first { "" } else { "," },
                    text::json(event)
                )
            }
            Format::Jsonl => json_line(&serde_json::to_string(event).unwrap_or_default(), out),
            Format::Csv => csv::row(event, out),
            Format::Ocsf => json_line(&ocsf::text(event, self.ledger), out),
        }
    }

    /// Whether a person would be left with a blank screen.
    pub(super) fn is_empty_table(&self) -> bool {
        self.is_first && matches!(self.format, Format::Table)
    }

    pub(super) fn end(&self) -> &'static str {
        match self.format {
            Format::Json if self.is_first => "]\n",
            Format::Json => "\n]\n",
            _ => "",
        }
    }
}

fn table_row(event: &Event<'_>, out: &mut String) {
    let Event {
        index,
        time,
        kind,
        principal,
        ..
    } = event;
    let server = event.server.map(ToString::to_string);
    let digest = event
        .digest
        .map(|digest| format!("{:.19}", digest.to_string()));
    let about = Vec::from_iter(server.into_iter().chain(digest).chain([event.detail()])).join("  ");
    let row = format!(
        "{index:>5}  {time}  {kind:<9} {principal:<12} {}",
        visible(&about)
    );
    _ = writeln!(out, "{}", row.trim_end());
}

fn json_line(json: &str, out: &mut String) {
    _ = writeln!(out, "{}", visible_json(json));
}
