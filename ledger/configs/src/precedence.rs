//! Which of a client's entries it starts, when several have one name or a file switches one off.

use std::{collections::HashMap, path::Path, sync::Arc};

use consent_launch::Machine;

use super::{
    Level, Location, Usage,
    clients::{CLAUDE_CODE, CODEX, GEMINI},
    locate::Role,
    source::ParsedFile,
    written::Written,
};
use crate::document::{Format, Node};

/// A file that has been read.
pub(super) type Opened = (Location, Arc<ParsedFile>);

/// An entry, and the file that it is in.
pub(super) type Listed<'a> = (&'a Opened, Written);

/// All that one client reads.
pub(super) struct Precedence<'a> {
    files: &'a [Opened],
    settings: &'a [Opened],
    /// The folder that the client works in. With none, each entry is taken for itself.
    here: Option<&'a Path>,
    /// The entries that apply here, by label, those that win first.
    rivals: HashMap<&'a str, Vec<&'a Listed<'a>>>,
}

impl<'a> Precedence<'a> {
    /// `files` are in order of precedence, and so are their entries in `listed`.
    pub fn new(
        files: &'a [Opened],
        settings: &'a [Opened],
        listed: &'a [Listed<'a>],
        here: Option<&'a Path>,
        machine: &Machine,
    ) -> Self {
        let project = here.map(|here| machine.project_of(here));
        let applies = |theirs: &Path| {
            here.is_none() || [here, project.as_deref()].contains(&Some(&machine.real(theirs)))
        };
        let mut rivals: HashMap<&str, Vec<_>> = HashMap::new();
        for entry @ (_, written) in listed {
            if written.project.as_deref().is_none_or(applies) {
                rivals.entry(&written.label).or_default().push(entry);
            }
        }
        Self {
            files,
            settings,
            here,
            rivals,
        }
    }

    /// What the client makes of `entry`, with what other files add to it.
    pub fn settle(&self, entry: &Listed<'_>) -> (Written, Usage) {
        let ((location, _), written) = entry;
        let (client, mut written) = (location.client, written.clone());
        let rivals = self
            .rivals
            .get(&*written.label)
            .map_or(&[][..], Vec::as_slice);
        let Some(rank) = rivals
            .iter()
            .position(|rival| std::ptr::eq(&rival.1, &entry.1))
        else {
            return (written, Usage::Elsewhere);
        };
        let is_peer = |theirs: &Location| {
            client.is_unordered
                && (theirs.level == location.level || theirs.level != Level::Project)
        };
        for (at, ((theirs, _), other)) in rivals.iter().enumerate() {
            if client.merges && !written.is_repeated && (at > rank || at < rank && is_peer(theirs))
            {
                written.node.merge_over(&other.node);
            }
        }
        let winner = rivals
            .iter()
            .find(|((theirs, _), _)| theirs.level == location.level || !self.may_skip(theirs));
        let is_shadowed = winner.is_some_and(|((theirs, _), winner)| {
            if client.merges {
                return theirs.path != location.path && !is_peer(theirs);
            }
            // Profiles and editions of one level all load, side by side.
            !client.is_unordered
                && (theirs.level != location.level || winner.project != written.project)
                && !self.is_off(theirs, winner)
        });
        let usage = if is_shadowed && self.here.is_some() {
            Usage::Shadowed
        } else if self.is_off(location, &written) {
            Usage::Disabled
        } else {
            Usage::Active
        };
        (written, usage)
    }

    /// Codex skips a project's file unless the user trusts that folder.
    fn may_skip(&self, file: &Location) -> bool {
        let own = self
            .files
            .iter()
            .filter(|(own, _)| own.level == Level::User);
        let mut trust = own.filter_map(|(_, source)| {
            let project = source
                .root
                .get("projects")?
                .member(&file.folder.to_string_lossy())?;
            project.value.text_at("trust_level")
        });
        file.client.id == CODEX && file.level == Level::Project && trust.next() != Some("trusted")
    }

    /// A switch counts only in a file where the client looks for it, or it could hide an entry.
    fn is_off(&self, location: &Location, written: &Written) -> bool {
        let lists = |node: &Node, path: &str| node.texts_at(path).any(|name| name == written.label);
        let is_config = matches!(location.role, Role::Config);
        match location.client.id {
            _ if location.plugin().is_some_and(|plugin| plugin.is_off) => true,
            GEMINI if is_config => {
                let mut roots = self.files.iter().map(|(_, source)| &source.root);
                roots
                    .find(|root| root.get("mcp.excluded").is_some())
                    .is_some_and(|root| lists(root, "mcp.excluded"))
            }
            CLAUDE_CODE if is_config => {
                let folder = written.project.as_ref().unwrap_or(&location.folder);
                let own = self
                    .files
                    .iter()
                    .filter(|(file, _)| file.level == Level::User);
                let own = own.filter_map(|(_, source)| {
                    let projects = source.root.get("projects")?;
                    Some(&projects.member(&folder.to_string_lossy())?.value)
                });
                let settings = (self.settings.iter())
                    .filter(|(file, _)| file.folder == self.here.unwrap_or(folder))
                    .map(|(_, source)| &source.root);
                own.clone().any(|node| lists(node, "disabledMcpServers"))
                    || location.level == Level::Project
                        && own
                            .chain(settings)
                            .any(|node| lists(node, "disabledMcpjsonServers"))
            }
            _ if written.is_nested => false,
            _ => location.client.off.is_some_and(|(key, value)| {
                let text = written.node.text_at(key).unwrap_or_default();
                text == value
                    || Format::of(&location.path).is_yaml() && text.eq_ignore_ascii_case(value)
            }),
        }
    }
}

/// Puts what a user lists for one project after their administrator's entries, and before all others.
pub(super) fn sort(listed: &mut [Listed<'_>]) {
    listed.sort_by_key(|((location, _), written)| {
        let is_managed = location.client.id == CLAUDE_CODE && location.level == Level::System;
        !is_managed && written.project.is_none()
    });
}
