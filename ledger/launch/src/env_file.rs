//! Files of `NAME=value` lines.

use std::{fs, io, path::Path};

use consent_verdict::subject::launch::{LiveValue, Piece};

use super::{imports, paths, shell};

const MAX_BYTES: u64 = 1 << 20;

/// The variables in the file at `path`, each a reference to it. A missing file has none, as in a
/// fresh checkout.
pub fn read(path: &Path) -> io::Result<Vec<(String, LiveValue)>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Ok(meta) if !meta.is_file() || meta.len() > MAX_BYTES => {
            return Err(io::Error::other("it is not a file of at most 1 MiB"));
        }
        _ => {}
    }
    let bytes = fs::read(path)?;
    let variables = parse(&encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"));
    let referenced = variables.into_iter().map(|(name, value)| {
        let piece = Piece::reference(format!("env-file:{name}"), Ok(value));
        (name, vec![piece].into())
    });
    Ok(referenced.collect())
}

/// Whether `path` is named as an env file, and a shell that reads it would run nothing.
pub(super) fn only_assigns(path: &Path) -> bool {
    let name = paths::text(path.file_name().unwrap_or_default().as_ref());
    let is_inert = |value: &str| {
        let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        match (inside('\''), inside('"')) {
            (Some(text), _) => !text.contains('\''),
            (_, Some(text)) => !text.contains(['"', '$', '`', '\\']),
            _ => value
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.,:/+=@%".contains(c)),
        }
    };
    let assigns = |line: &str| {
        let assigned = shell::assignment(line.strip_prefix("export ").unwrap_or(line));
        line.is_empty()
            || line.starts_with('#')
            || assigned.is_some_and(|(_, value)| is_inert(value))
    };
    let is_plain = |text: String| text.lines().map(str::trim_ascii).all(assigns);
    (name.starts_with(".env") || name.ends_with(".env"))
        && imports::read(path).map_or(!path.exists(), is_plain)
}

/// Follows Node's dotenv, which the clients use: it skips what it cannot read, and expands nothing.
fn parse(mut text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    while !text.is_empty() {
        let (line, mut after) = text.split_once('\n').unwrap_or((text, ""));
        if let Some((name, rest)) = line.split_once(['=', ':']) {
            let from_value = text.split_at(line.len() - rest.trim_start().len()).1;
            let name = name.trim().trim_start_matches("export ").trim();
            let quoted = ['"', '\'', '`'].into_iter().find_map(|quote| {
                Some((quote, from_value.strip_prefix(quote)?.split_once(quote)?))
            });
            let is_name = !name.is_empty()
                && name
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b));
            let value = match quoted.filter(|_| is_name) {
                Some((quote, (value, beyond))) => {
                    after = beyond.split_once('\n').map_or("", |(_, next)| next);
                    if quote == '"' {
                        value.replace("\\n", "\n")
                    } else {
                        value.into()
                    }
                }
                None => rest.split('#').next().unwrap_or(rest).trim().into(),
            };
            variables.extend(is_name.then(|| (name.into(), value)));
        }
        text = after;
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn quotes_comments_exports_and_several_lines_are_read_as_dotenv_reads_them() {
        let text =
            "# X=\"1\nexport A = one # note\nB=\"two\\n#2\" # note\nnonsense\nC='x\ny'\nD=\n";
        let expected = [("A", "one"), ("B", "two\n#2"), ("C", "x\ny"), ("D", "")];
        assert_eq!(
            parse(text),
            expected.map(|(k, v)| (k.to_owned(), v.to_owned()))
        );
    }
}
