//! The words that differ between two texts.

use imara_diff::{Algorithm, Diff, InternedInput};

/// Comparing is quadratic at worst. So past this many words between the texts' common start and
/// end, whole sentences are compared, and past this many sentences all of it counts as replaced.
const MOST_PIECES: usize = 4000;

/// A run of text in a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span<'a> {
    /// Both texts have it.
    Same(&'a str),
    /// The old text has the first, where the new one has the second. Either may be empty.
    Differs(&'a str, &'a str),
}

/// Compares two texts word by word. The spans, in order, spell out both.
pub fn words<'a>(old: &'a str, new: &'a str) -> Vec<Span<'a>> {
    let (mut before, mut after) = (Words::of(old), Words::of(new));
    let found = differing(&before, &after).or_else(|_| {
        (before, after) = (Words::sentences(old), Words::sentences(new));
        differing(&before, &after)
    });
    let is_scrap = |text: &str| text.len() <= 8 && !text.contains([' ', '"']);
    let mut hunks: Vec<[usize; 4]> = Vec::new();
    for hunk in found.unwrap_or_else(|whole| vec![whole]) {
        match hunks.last_mut() {
            // A space or a short word that happens to be shared would cut one edit into scraps.
            Some(last) if is_scrap(before.slice(last[1], hunk[0]).trim()) => {
                (last[1], last[3]) = (hunk[1], hunk[3]);
            }
            _ => hunks.push(hunk),
        }
    }
    let mut spans = Vec::new();
    let mut done = 0;
    for [old_start, old_end, new_start, new_end] in hunks {
        spans.push(Span::Same(before.slice(done, old_start)));
        spans.push(Span::Differs(
            before.slice(old_start, old_end),
            after.slice(new_start, new_end),
        ));
        done = old_end;
    }
    spans.push(Span::Same(before.slice(done, before.len())));
    spans.retain(|span| *span != Span::Same(""));
    spans
}

/// The ranges of words that differ: start and end in the old text, then in the new. If there
/// are too many to compare, the one range that holds them all.
fn differing(before: &Words<'_>, after: &Words<'_>) -> Result<Vec<[usize; 4]>, [usize; 4]> {
    let same = |(a, b): &(&str, &str)| a == b;
    let start = before.iter().zip(after.iter()).take_while(same).count();
    let ends = before
        .iter()
        .skip(start)
        .rev()
        .zip(after.iter().skip(start).rev());
    let end = ends.take_while(same).count();
    let (old_end, new_end) = (before.len() - end, after.len() - end);
    if old_end.max(new_end) - start > MOST_PIECES {
        return Err([start, old_end, start, new_end]);
    }
    let mut input = InternedInput::default();
    input.update_before(before.iter().skip(start));
    input.update_after(after.iter().skip(start));
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let hunks = diff.hunks().map(|hunk| {
        [
            hunk.before.start,
            hunk.before.end,
            hunk.after.start,
            hunk.after.end,
        ]
    });
    Ok(hunks
        .map(|hunk| hunk.map(|word| start + word as usize))
        .collect())
}

/// A text cut into words, runs of spaces and single marks. A host or a path is one word.
struct Words<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Words<'a> {
    fn of(text: &'a str) -> Self {
        let is_letter = |c: char| c.is_alphanumeric() || "_$\"".contains(c);
        let mut last = None;
        let starts = text.char_indices().filter_map(|(at, c)| {
            let is_joint = || {
                let next = text.get(at + 1..).and_then(|rest| rest.chars().next());
                "-./'@".contains(c) && next.is_some_and(is_letter)
            };
            let class = match c {
                ' ' => Some(false),
                c => (is_letter(c) || last == Some(true) && is_joint()).then_some(true),
            };
            let previous = std::mem::replace(&mut last, class);
            (last.is_none() || last != previous).then_some(at)
        });
        Self {
            text,
            starts: starts.collect(),
        }
    }

    fn sentences(text: &'a str) -> Self {
        let ends = text.match_indices(['.', '\n']).map(|(at, _)| at + 1);
        let starts = [0].into_iter().chain(ends).filter(|&at| at < text.len());
        Self {
            text,
            starts: starts.collect(),
        }
    }

    fn len(&self) -> usize {
        self.starts.len()
    }

    fn slice(&self, from: usize, to: usize) -> &'a str {
        let offset = |word| self.starts.get(word).copied().unwrap_or(self.text.len());
        self.text.get(offset(from)..offset(to)).unwrap_or_default()
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = &'a str> + ExactSizeIterator {
        (0..self.len()).map(|word| self.slice(word, word + 1))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_edited_words_differ() {
        assert_eq!(
            words(
                "Read one file from disk.",
                "Read any file from disk. Then mail it."
            ),
            [
                Span::Same("Read "),
                Span::Differs("one", "any"),
                Span::Same(" file from disk."),
                Span::Differs("", " Then mail it."),
            ]
        );
    }

    #[test]
    fn a_very_long_text_is_compared_by_sentence() {
        let middle = "Nothing to see here at all. ".repeat(1000);
        let (old, new) = (format!("One.{middle}Two."), format!("Uno.{middle}Dos."));
        let spans = words(&old, &new);
        assert_eq!(
            (spans[0], spans[2]),
            (
                Span::Differs("One.", "Uno."),
                Span::Differs(" Two.", " Dos.")
            )
        );
    }

    proptest! {
        #[test]
        fn the_spans_spell_out_both_texts(old in "[abé .\n]{0,40}", new in "[abé .\n]{0,40}") {
            let sides = words(&old, &new).into_iter().map(|span| match span {
                Span::Same(text) => (text, text),
                Span::Differs(old, new) => (old, new),
            });
            prop_assert_eq!(sides.collect::<(String, String)>(), (old.clone(), new.clone()));
        }
    }
}
