mod guessing;
mod properties;
mod slots;
mod vectors;

use super::*;

/// Stands in for Argon2id where thousands of seals are made.
struct Quick;

impl Sealer for Quick {
    fn seal(&self, salt: Salt, secret: &str) -> String {
        Digest::of_parts(&[&salt.0, secret.as_bytes()]).hex()
    }
}

/// A launch whose one value stands in the position with this `path`.
fn launch_with(path: &str, value: LiveValue) -> LiveLaunch {
    let mut live = LiveLaunch::default();
    match path.split_once('.') {
        Some(("env", name)) => _ = live.env.insert(name.into(), value),
        Some(("headers", name)) => _ = live.headers.insert(name.into(), value),
        _ if path == "url" => live.url = Some(value),
        _ if path.starts_with('-') => live.args = vec![path.into(), value],
        _ => live.args.push(value),
    }
    live
}

fn recorded(live: &LiveLaunch) -> Launch {
    live.record(&Choices::default(), &Quick)
}

fn differences(approved: &LiveLaunch, live: &LiveLaunch) -> Vec<String> {
    recorded(approved).differences(&approved.identity(), live, &Quick)
}
