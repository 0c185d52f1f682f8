//! Seeing through `sh -c`, `cmd /c` and `env` to the programs that a launch runs.

use std::ops::Range;

use consent_core::subject::launch::{LiveLaunch, LiveValue};

use super::listed;
pub(crate) use super::paths::tool_name;

pub(super) const SHELLS: &str = "sh bash zsh dash ash ksh fish";
/// Programs that run the command which follows their flags and numbers.
pub(super) const LAUNCHERS: &str = "env nohup wsl nice ionice timeout time stdbuf setsid";
const MAX_NESTING: usize = 4;

/// One word of a command, and where it stands in the launch.
#[derive(Clone, Default)]
pub(crate) struct Word {
    /// Without its quotes.
    pub text: String,
    /// The command is 0, and its arguments follow.
    pub argument: usize,
    /// Its place in that argument, if it is only a part of it.
    pub within: Option<Range<usize>>,
}

/// The command and its arguments.
pub(super) fn words_of(live: &LiveLaunch) -> Vec<String> {
    live.command
        .iter()
        .chain(&live.args)
        .map(LiveValue::expose)
        .collect()
}

/// Each command that `words` runs, in order, the wrappers included.
pub(super) fn commands(words: &[String]) -> Vec<Vec<Word>> {
    let whole = words.iter().enumerate().map(|(argument, text)| Word {
        text: text.clone(),
        argument,
        within: None,
    });
    let mut found = Vec::new();
    descend(&whole.collect::<Vec<_>>(), 0, &mut found);
    found
}

fn descend(words: &[Word], depth: usize, found: &mut Vec<Vec<Word>>) {
    let is_prefix =
        |word: &Word| is_assignment(&word.text) || listed("exec call then else do", &word.text);
    let words = words
        .split_at(words.iter().take_while(|word| is_prefix(word)).count())
        .1;
    let Some((program, args)) = words.split_first() else {
        return;
    };
    let after = |is_flag: &dyn Fn(&str) -> bool| {
        let at = args
            .iter()
            .position(|word| is_flag(&word.text.to_ascii_lowercase()))?;
        args.get(at + 1..)
    };
    let name = tool_name(&program.text);
    let inner = match &*name {
        _ if depth == MAX_NESTING => None,
        _ if listed(LAUNCHERS, &name) => {
            let is_number = |text: &str| {
                text.trim_end_matches(['s', 'm', 'h', 'd'])
                    .parse::<f32>()
                    .is_ok()
            };
            let is_own = |word: &&Word| word.text.starts_with('-') || is_number(&word.text);
            args.get(args.iter().take_while(is_own).count()..)
        }
        "cmd" => after(&|flag| flag == "/c" || flag == "/k"),
        "powershell" | "pwsh" => after(&|flag| flag == "-c" || flag == "-command"),
        _ if listed(SHELLS, &name) => {
            let is_script =
                |flag: &str| flag.starts_with('-') && !flag.starts_with("--") && flag.contains('c');
            after(&is_script).and_then(|rest| rest.get(..1))
        }
        _ => None,
    };
    match inner {
        None => found.push(words.to_vec()),
        Some(inner) => {
            found.push(vec![program.clone()]);
            let commands = match inner {
                [script] => split(script, listed(SHELLS, &name), ";&|()"),
                _ => inner
                    .split(|word| word.text == "&&")
                    .map(<[Word]>::to_vec)
                    .collect(),
            };
            commands
                .iter()
                .for_each(|command| descend(command, depth + 1, found));
        }
    }
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

/// The words of a command line that no shell will read: only quotes and spaces count.
pub(crate) fn words(line: &str) -> Vec<Word> {
    let line = Word {
        text: line.into(),
        ..Word::default()
    };
    split(&line, false, "").concat()
}

/// The commands of a script, each as its words. Only a POSIX shell `escapes` with a backslash.
fn split(script: &Word, escapes: bool, operators: &str) -> Vec<Vec<Word>> {
    // A script that is itself a quoted word begins one byte in.
    let offset = script.within.as_ref().map_or(0, |range| range.start + 1);
    let (mut commands, mut command) = (Vec::new(), Vec::new());
    let mut word: Option<(usize, String)> = None;
    let (mut quote, mut escaped) = (None, false);
    for (at, c) in script
        .text
        .char_indices()
        .chain([(script.text.len(), '\n')])
    {
        let is_free = quote.is_none() && !escaped || at == script.text.len();
        let ends_command = is_free && (c == '\n' || operators.contains(c));
        if ends_command || is_free && c.is_whitespace() {
            command.extend(word.take().map(|(start, text)| Word {
                text,
                argument: script.argument,
                within: Some(offset + start..offset + at),
            }));
            if ends_command && !command.is_empty() {
                commands.push(std::mem::take(&mut command));
            }
            continue;
        }
        let (_, text) = word.get_or_insert((at, String::new()));
        match c {
            _ if std::mem::take(&mut escaped) => text.push(c),
            '\\' if escapes && quote != Some('\'') => escaped = true,
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => text.push(c),
        }
    }
    commands
}

/// A command's arguments, told apart.
pub(super) struct Arguments<'a> {
    /// The flags before the first operand, each with its value.
    pub flags: Vec<(&'a str, Option<Word>)>,
    /// The first operand and all that follows it.
    pub rest: &'a [Word],
}

impl<'a> Arguments<'a> {
    pub fn read(mut rest: &'a [Word], takes_value: impl Fn(&str) -> bool) -> Self {
        let mut flags = Vec::new();
        while let Some((word, after)) = rest
            .split_first()
            .filter(|(word, _)| word.text.starts_with('-'))
        {
            rest = after;
            if word.text == "--" {
                break;
            }
            flags.push(match (word.text.split_once('='), after.split_first()) {
                (Some((flag, _)), _) => (flag, Some(word.without(flag.len() + 1))),
                (None, Some((value, beyond))) if takes_value(&word.text) => {
                    rest = beyond;
                    (&*word.text, Some(value.clone()))
                }
                _ => (&*word.text, None),
            });
        }
        Self { flags, rest }
    }

    /// The values of the flags in the space-separated `names`.
    pub fn values(&self, names: &'a str) -> impl Iterator<Item = &Word> {
        let named = self
            .flags
            .iter()
            .filter(move |(flag, _)| listed(names, flag));
        named.filter_map(|(_, value)| value.as_ref())
    }
}

impl Word {
    /// What follows its first `length` bytes.
    pub fn without(&self, length: usize) -> Self {
        let whole = self.within.clone().unwrap_or(0..self.text.len());
        Self {
            text: self.text.split_at(length).1.into(),
            argument: self.argument,
            within: Some(whole.start + length..whole.end),
        }
    }
}
