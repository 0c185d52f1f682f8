//! Which resource templates a URI fits.

use consent_verdict::subject::{Kind, Subject};

/// The approved templates that `uri` is read through: of those that it fits, the ones with the most
/// literal text. A resource that is itself approved has none.
pub fn templates_behind<'a>(subject: &'a Subject, uri: &str) -> Vec<&'a str> {
    if subject.versions(Kind::Resources, uri).next().is_some() {
        return Vec::new();
    }
    let literal_bytes = |template: &str| -> usize {
        let pieces = template.split('{');
        pieces
            .map(|piece| piece.split_once('}').map_or(piece, |(_, text)| text).len())
            .sum()
    };
    let all = subject
        .manifests
        .iter()
        .flat_map(|m| m.list(Kind::ResourceTemplates));
    let mut templates: Vec<&str> = all.map(|(template, _)| template).collect();
    templates.retain(|&template| expands_to(template, uri));
    let most = templates.iter().copied().map(literal_bytes).max();
    templates.retain(|&template| Some(literal_bytes(template)) == most);
    templates
}

/// Whether `uri` has the literal parts of `template`, in order. Servers differ on what an
/// expression may stand for, so here it stands for anything.
pub(super) fn expands_to(template: &str, uri: &str) -> bool {
    let mut pieces = template.split('{');
    let mut rest = pieces.next().and_then(|start| uri.strip_prefix(start));
    let mut literals = pieces.map(|piece| piece.split_once('}').map_or(piece, |(_, text)| text));
    let Some(end) = literals.next_back() else {
        return rest == Some("");
    };
    for literal in literals {
        rest = rest.and_then(|rest| Some(rest.split_once(literal)?.1));
    }
    rest.is_some_and(|rest| rest.ends_with(end))
}
