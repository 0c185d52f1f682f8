//! The files and lines that differ between two versions of a package.

use std::collections::HashMap;

use imara_diff::{Algorithm, Diff, InternedInput};
use rayon::prelude::*;

use super::{
    archive::Content,
    contents::Contents,
    report::{FileChange, Hunk},
};
use crate::Action;

/// A change of up to this many lines is shown unasked.
pub(super) const SMALL: usize = 40;
/// A longer line is taken to be minified, and is compared statement by statement.
const LONGEST_LINE: usize = 300;
const CONTEXT: usize = 2;

pub(super) fn compare(old: &Contents<'_>, new: &Contents<'_>, is_whole: bool) -> Vec<FileChange> {
    let (before, after) = (&old.archive.files, &new.archive.files);
    let mut gone: HashMap<String, Vec<&String>> = HashMap::new();
    for path in before.keys().filter(|path| !after.contains_key(*path)) {
        gone.entry(without_stamps(path)).or_default().push(path);
    }
    let mut pairs = Vec::new();
    for (path, content) in after {
        let (earlier, action) = match before.get(path) {
            Some(earlier) if earlier == content => continue,
            Some(earlier) => (Some(earlier), Action::Changed),
            None => match gone.get_mut(&without_stamps(path)).and_then(Vec::pop) {
                // A wheel has its version in the name of this folder.
                Some(earlier)
                    if path.contains(".dist-info/") && before.get(earlier) == Some(content) =>
                {
                    continue;
                }
                Some(earlier) => (before.get(earlier), Action::Renamed),
                None => (None, Action::Added),
            },
        };
        pairs.push((path, action, new.role(path), earlier, Some(content)));
    }
    pairs.extend(gone.into_values().flatten().map(|path| {
        (
            path,
            Action::Removed,
            old.role(path),
            before.get(path),
            None,
        )
    }));
    pairs.sort_by_key(|&(path, _, role, ..)| (role, path));
    let change =
        |(path, action, role, old, new): (&String, _, _, Option<&Content>, Option<&Content>)| {
            let is_text = new.or(old).is_some_and(|content| content.text().is_some());
            let [old, new] =
                [old, new].map(|side| pieces(side.and_then(Content::text).unwrap_or_default()));
            let mut file = FileChange {
                path: path.clone(),
                action,
                role,
                is_text,
                added: new.len(),
                removed: old.len(),
                hunks: Vec::new(),
            };
            if is_whole || !old.is_empty() && !new.is_empty() || file.added + file.removed <= SMALL
            {
                find_hunks(&mut file, &old, &new, is_whole);
            }
            file
        };
    pairs.into_par_iter().map(change).collect()
}

/// `path` without the hashes and versions that a build puts in names.
fn without_stamps(path: &str) -> String {
    let is_stamp = |part: &&str| {
        let part = part.trim_end_matches(['-', '.', '/']);
        part.bytes().all(|c| c.is_ascii_digit())
            || part.len() >= 8
                && part
                    .bytes()
                    .skip(1)
                    .filter(|c| !c.is_ascii_lowercase())
                    .count()
                    > 2
    };
    path.split_inclusive(['-', '.', '/'])
        .filter(|part| !is_stamp(part))
        .collect()
}

/// The lines of `text` with their numbers, and long lines in pieces.
fn pieces(text: &str) -> Vec<(usize, &str)> {
    let mut pieces = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        if line.len() <= LONGEST_LINE {
            pieces.push((number, line));
            continue;
        }
        let mut length = 0;
        let is_end = |c: char| {
            length += 1;
            let is_end =
                c == ';' || matches!(c, '{' | '}') && length > 20 || c == ',' && length > 100;
            if is_end {
                length = 0;
            }
            is_end
        };
        pieces.extend(line.split_inclusive(is_end).map(|piece| (number, piece)));
    }
    pieces
}

fn find_hunks(file: &mut FileChange, old: &[(usize, &str)], new: &[(usize, &str)], is_whole: bool) {
    let mut input = InternedInput::default();
    input.update_before(old.iter().map(|(_, text)| *text));
    input.update_after(new.iter().map(|(_, text)| *text));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    (file.added, file.removed) = (
        diff.count_additions() as usize,
        diff.count_removals() as usize,
    );
    if !is_whole && file.added + file.removed > SMALL {
        return;
    }
    let marked = |mark: char, side: &[(usize, &str)], from: usize, to: usize| {
        let lines = side.get(from..to.min(side.len())).unwrap_or_default();
        Vec::from_iter(lines.iter().map(|(_, text)| format!("{mark}{text}")))
    };
    // How far into the new lines the hunks have come.
    let mut shown = 0;
    let mut edits = diff.hunks().peekable();
    while let Some(edit) = edits.next() {
        let (start, end) = (edit.after.start as usize, edit.after.end as usize);
        let from = start.saturating_sub(CONTEXT).max(shown);
        if from > shown || file.hunks.is_empty() {
            file.hunks.push(Hunk {
                line: new.get(from).map_or(1, |(number, _)| *number),
                lines: Vec::new(),
            });
        }
        shown = edits
            .peek()
            .map_or(usize::MAX, |next| next.after.start as usize)
            .min(end + CONTEXT);
        if let Some(hunk) = file.hunks.last_mut() {
            hunk.lines.extend(marked(' ', new, from, start));
            hunk.lines.extend(marked(
                '-',
                old,
                edit.before.start as usize,
                edit.before.end as usize,
            ));
            hunk.lines.extend(marked('+', new, start, end));
            hunk.lines.extend(marked(' ', new, end, shown));
        }
    }
}
