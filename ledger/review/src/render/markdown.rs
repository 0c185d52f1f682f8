//! The review for a pull request. Text from a server stands only in code spans and fences, where
//! it cannot become a link, an image, a mention or HTML.

use std::fmt::Write as _;

use consent_proof::text::{listed, visible};

use super::{
    details, overview,
    page::{Page, WIDTH},
};
use crate::{Basis, Diff, Level};

/// The reviews as GitHub-flavoured Markdown.
pub fn markdown(diffs: &[Diff]) -> String {
    diffs.iter().map(section).collect::<Vec<_>>().join("\n")
}

fn section(diff: &Diff) -> String {
    let mut out = format!("## {}: {}\n\n", code(&diff.server), overview::verdict(diff));
    for (label, value) in overview::facts(diff) {
        _ = writeln!(out, "- {label}: {}", code(&value));
    }
    if let Some(consequence) = overview::consequence(diff) {
        _ = writeln!(out, "\n**{consequence}**\n");
        for (how, items) in overview::expansions(diff) {
            _ = writeln!(out, "- {how}: {}", code(&listed(items, 200)));
        }
    }
    let headlines = overview::headlines(diff);
    if !headlines.is_empty() {
        out.push_str("\n**Findings**\n\n");
    }
    for headline in headlines {
        let stress = if headline.level >= Level::High {
            "**"
        } else {
            ""
        };
        let (level, rule) = (headline.level, headline.rule.id());
        let (place, message) = (code(&headline.place), code(&headline.message));
        _ = writeln!(
            out,
            "- {stress}{level}{stress} {rule} in {place}: {message}"
        );
    }
    if let Some(review) = &diff.code {
        let mut page = Page::new(WIDTH, false);
        super::code::write(&mut page, review);
        let caveat = super::code::caveat(review);
        _ = writeln!(out, "\n**Code**\n\n{}\n\n{caveat}", fenced(&page.finish()));
    }
    if diff.groups.iter().any(|group| !group.is_code()) && diff.basis.has_changes() {
        let mut page = Page::new(WIDTH, false);
        details::write(&mut page, diff);
        let body = page.finish();
        let open = if body.lines().nth(60).is_none() {
            " open"
        } else {
            ""
        };
        _ = writeln!(
            out,
            "\n<details{open}><summary>Every change</summary>\n\n{}\n\n</details>",
            fenced(&body)
        );
    }
    if diff.basis != Basis::Refusal {
        _ = writeln!(out, "\n{}", overview::totals(diff));
    }
    out
}

/// `body`, which begins and ends with a newline, in a fence that it cannot close.
fn fenced(body: &str) -> String {
    let fence = "`".repeat(longest_run(body).max(2) + 1);
    format!("{fence}diff{body}{fence}")
}

/// `text` as a code span, in which nothing is markup.
pub fn code(text: &str) -> String {
    let text = visible(text);
    let ticks = "`".repeat(longest_run(&text) + 1);
    let pad = if ticks.len() > 1 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn longest_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
