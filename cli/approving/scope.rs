//! The scope of a new approval.

use std::collections::BTreeSet;

use consent_ledger::now;
use consent_proof::{
    Principal, Time,
    state::Approval,
    statement::{OnMismatch, Policy, Scope},
};
use consent_verdict::subject::{Kind, Subject};

use crate::{
    duration,
    exit::{Failure, Result},
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Scope (what is not given carries over from the nearest approval)")]
pub struct ScopeArgs {
    /// Only for this principal, and any others or groups given
    #[arg(long, value_name = "NAME")]
    pub principal: Vec<Principal>,
    /// Only for this group
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// Only in this environment
    #[arg(long, value_name = "NAME")]
    environment: Vec<String>,
    /// Only this tool
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Let the server ask this of its client, such as `sampling`
    #[arg(long, value_name = "WHAT")]
    grant: Vec<String>,
    /// When it ends: a length of time such as 30d, a date or a time
    #[arg(long, value_name = "WHEN", value_parser = duration::parse_end)]
    expires: Option<Time>,
    /// What a guard does when the server differs
    #[arg(long, value_parser = ["stop", "withhold"], value_name = "ACTION")]
    on_mismatch: Option<String>,
    /// Carry nothing over: what is not given is unlimited
    #[arg(long)]
    new_scope: bool,
}

impl ScopeArgs {
    /// Whether they say whom the approval is for.
    pub fn names_whom(&self) -> bool {
        self.new_scope || !self.principal.is_empty() || !self.group.is_empty()
    }

    /// Makes `scope` that of another reviewer's vote, if that only ends sooner. Two who each type
    /// `--expires 90d` mean the same, and votes add up only if their scopes are equal.
    pub fn join(&self, scope: &mut Scope, theirs: &Scope) {
        let shortened = Scope {
            expires: scope.expires.min(theirs.expires),
            ..scope.clone()
        };
        if !self.new_scope && theirs.expires.is_some() && shortened == *theirs {
            *scope = shortened;
        }
    }

    /// The scope for `subject`. Approving a change must not widen `nearest` unasked.
    pub fn resolve(
        &self,
        subject: &Subject,
        nearest: Option<&Approval>,
        policy: &Policy,
    ) -> Result<Scope> {
        let is_listed = |tool: &&String| {
            subject
                .manifests
                .iter()
                .any(|m| m.get(Kind::Tools, tool).is_some())
        };
        if let Some(tool) = self.tool.iter().find(|tool| !is_listed(tool)) {
            return Err(Failure::usage(format!(
                "--tool {tool}: the server has no such tool"
            )));
        }
        let nearest = if self.new_scope { None } else { nearest };
        let mut scope = nearest
            .map(|approval| approval.scope().clone())
            .unwrap_or_default();
        if !self.principal.is_empty() || !self.group.is_empty() {
            scope.principals = self.principal.iter().cloned().collect();
            scope.groups = self.group.iter().cloned().collect();
        }
        let sets = [
            (&self.environment, &mut scope.environments),
            (&self.tool, &mut scope.tools),
            (&self.grant, &mut scope.grants),
        ];
        for (given, set) in sets.into_iter().filter(|(given, _)| !given.is_empty()) {
            *set = BTreeSet::from_iter(given.iter().cloned());
        }
        if let Some(action) = &self.on_mismatch {
            scope.on_mismatch = if action == "withhold" {
                OnMismatch::Withhold
            } else {
                OnMismatch::Stop
            };
        }
        if let (Some(old), Some(end)) = (nearest, scope.expires.filter(|end| *end <= now())) {
            scope.expires = Some(now().plus(end.since(old.latest.time) + 1));
        }
        let longest = policy.max_lifetime.map(|seconds| now().plus(seconds));
        scope.expires = self
            .expires
            .or(scope.expires.into_iter().chain(longest).min());
        Ok(scope)
    }
}
