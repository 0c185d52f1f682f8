//! The digest of the image that a container engine would run.

use std::path::Path;

use serde_json::Value;

use super::{fault::Result, tool::Tool};
use crate::package::{LOCAL_IMAGE, Request};

/// An engine runs the image that it has under a tag, and pulls only if it has none.
pub(super) fn digest(engine: &Tool, request: &Request, folder: &Path) -> Result<String> {
    let Request { spec, name, .. } = request;
    let given = request.flags.iter().filter(|(flag, _)| flag != "--pull");
    let flags = Vec::from_iter(
        given
            .filter_map(|(flag, value)| Some([&**flag, value.as_deref()?]))
            .flatten(),
    );
    let run = |args: &[&str]| engine.run(folder, [&flags, args, &[spec.text.as_str()]].concat());
    let pulls = request.values("--pull").any(|policy| policy == "always");
    let present = if pulls {
        None
    } else {
        run(&["image", "inspect"]).ok()
    };
    let output = match present {
        Some(output) => output,
        None => run(&["pull", "--quiet"]).and_then(|_| run(&["image", "inspect"]))?,
    };
    let answer: Value = serde_json::from_str(&output.stdout)?;
    let known = answer.pointer("/0/RepoDigests").and_then(Value::as_array);
    let mut known = known
        .into_iter()
        .flatten()
        .filter_map(|known| known.as_str()?.split_once('@'));
    let digest =
        known.find(|(repository, _)| repository.ends_with(name) || name.ends_with(repository));
    let id = answer.pointer("/0/Id").and_then(Value::as_str);
    match (digest, id) {
        (Some((_, digest)), _) => Ok(digest.into()),
        (None, Some(id)) => Ok(format!("{LOCAL_IMAGE}{id}")),
        (None, None) => Err("the engine named no digest; write one in the launch".into()),
    }
}
