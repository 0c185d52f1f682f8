//! Reading an HTTP challenge (RFC 9110).

use ureq::http::{HeaderMap, header};

/// What a response's `WWW-Authenticate` headers say.
#[derive(Default)]
pub struct Challenge(Vec<String>);

impl Challenge {
    /// The challenge in `headers`, which may be empty.
    pub fn of(headers: &HeaderMap) -> Self {
        let all = headers.get_all(header::WWW_AUTHENTICATE).iter();
        Self(
            all.map(|one| String::from_utf8_lossy(one.as_bytes()).into())
                .collect(),
        )
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.0.iter().find_map(|one| parameter(one, name))
    }

    /// If the token lacks a scope, the scopes that are wanted, with spaces between (RFC 6750).
    pub fn lacking_scopes(&self) -> Option<String> {
        if self.get("error")? != "insufficient_scope" {
            return None;
        }
        Some(self.get("scope").unwrap_or_default())
    }
}

/// The value of `name` in one header.
fn parameter(challenge: &str, name: &str) -> Option<String> {
    let mut rest = challenge;
    loop {
        let (before, after) = rest.split_once('=')?;
        let after = after.trim_start();
        let (value, more) = match after.strip_prefix('"') {
            Some(inside) => {
                let mut is_escaped = false;
                inside.split_once(|c| {
                    let is_end = c == '"' && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    is_end
                })?
            }
            None => after.split_once(',').unwrap_or((after, "")),
        };
        let key = before.trim_end().rsplit([' ', ',']).next()?;
        if key.eq_ignore_ascii_case(name) {
            return Some(value.trim().replace('\\', ""));
        }
        rest = more;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_by_its_parameters_and_not_by_what_they_quote() {
        let challenge = r#"Bearer error_description="no \"scope=x\", sorry",SCOPE="a b", realm=r"#;
        assert_eq!(parameter(challenge, "scope").as_deref(), Some("a b"));
        assert_eq!(parameter(challenge, "realm").as_deref(), Some("r"));
        assert_eq!(parameter(challenge, "resource_metadata"), None);
    }
}
