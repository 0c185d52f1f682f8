//! What the relay has to tell the ledger: drift, refusals and loads, each of them once.

use std::{collections::BTreeSet, sync::Arc};

use consent_verdict::{
    subject::{Kind, Manifest},
    verdict::Content,
};

use super::{
    Decision, Drift, Output, Relay, Upstream,
    call::Call,
    report::{Report, Survey},
};
use crate::{protocol, wire};

/// The most drifts between two decisions on the server, so that one that keeps changing cannot
/// fill the ledger. Other reports name only what is approved, which bounds them.
const MAX_DRIFTS: usize = 64;
const MAX_FIELDS: usize = 64;
const MAX_FIELD_CHARS: usize = 120;

impl Relay {
    pub(super) fn report_refusal(&mut self, reason: &str, tool: Option<&str>) {
        let is_waived = !self.enforces();
        let kind = if is_waived { "waived" } else { "refusal" };
        if (self.reporting).is_new(&[kind, reason, tool.unwrap_or_default()]) {
            self.out.push_back(Output::Report(Report::Refusal {
                is_waived,
                approved: self.permit.as_ref().map(|permit| permit.content.digest()),
                reason: reason.into(),
                tool: tool.map(Into::into),
            }));
        }
    }

    /// Reports a refused use of an approved item. Any other name or URI is the caller's own text,
    /// and may hold arguments, so it is never recorded.
    pub(super) fn report_denial(&mut self, kind: Kind, key: &str) {
        let subject = self.permit.as_ref().map(|permit| permit.content.subject());
        let is_approved = subject.is_some_and(|s| s.versions(kind, key).next().is_some());
        let name = match kind {
            Kind::Tools => key.into(),
            _ => format!("{}/{key}", kind.name()),
        };
        match (is_approved, self.may_call(kind, key)) {
            (true, false) => {
                self.report_refusal("a call that the policy does not allow", Some(&name))
            }
            (true, true) if kind == Kind::Tools => {
                self.report_refusal(
                    "a call to a tool that has changed or is out of scope",
                    Some(key),
                );
            }
            (false, false) if kind == Kind::Resources && self.permit.is_some() => {
                self.report_refusal("a read that the policy does not allow", Some("resources/*"));
            }
            _ => {}
        }
    }

    /// A package's code has run once it speaks, whether or not a list is ever asked for.
    pub(super) fn report_start(&mut self) {
        if !std::mem::replace(&mut self.reporting.has_spoken, true)
            && let Some(permit) = &self.permit
            && (permit.content.subject().launch.iter()).any(|launch| launch.package.is_some())
        {
            self.report_load();
        }
    }

    /// Tells a gateway of a call. A name that the server has not listed is the caller's own text.
    pub(super) fn note_call(&mut self, call: &Call, is_passed: bool) {
        if self.is_shared && call.method == "tools/call" {
            let name = call.params.string("name");
            let tool = name.filter(|name| self.seen.manifest.get(Kind::Tools, name).is_some());
            let tool = tool.map(|name| self.secrets.text(&name).to_string());
            self.out.push_back(Output::Call { tool, is_passed });
        }
    }

    pub(super) fn report_load(&mut self) {
        if let Decision::Permit(permit) = &self.ruling.decision {
            let digest = permit.content.digest();
            if self.reporting.is_new(&["load", &digest.hex()]) {
                self.out.push_back(Output::Report(Report::Load(digest)));
            }
        }
    }

    /// Reports a drift that is found in what is now `self.seen`.
    pub(super) fn note_drift(&mut self, drift: Option<Drift>) {
        let Some(drift) = drift else {
            return;
        };
        let mut fields = drift.launch.clone();
        if fields.is_empty() {
            let items = drift.items.iter();
            fields.extend(items.map(|item| format!("{}/{}", item.kind.name(), item.key)));
        }
        fields.truncate(MAX_FIELDS);
        for field in &mut fields {
            *field = self
                .secrets
                .text(field)
                .chars()
                .take(MAX_FIELD_CHARS)
                .collect();
        }
        let evidence = drift.items.iter().filter_map(|changed| {
            let item = self.seen.manifest.get(changed.kind, &changed.key)?;
            Some((changed.kind, changed.key.clone(), item.clone()))
        });
        let evidence: Vec<_> = evidence.collect();
        let texts = evidence.iter().map(|(.., item)| item.text());
        let parts: Vec<_> = fields.iter().map(String::as_str).chain(texts).collect();
        if self.reporting.drifts >= MAX_DRIFTS || !self.reporting.is_new(&parts) {
            return;
        }
        self.reporting.drifts += 1;
        let earlier = self.reporting.survey.take();
        if earlier.is_none() {
            self.out.push_back(Output::Report(Report::Drift {
                approved: Arc::clone(&drift.content),
                fields: fields.clone(),
                manifest: None,
            }));
        }
        if self.upstream != Upstream::Running || !drift.launch.is_empty() {
            return;
        }
        let mut survey = earlier.unwrap_or_else(|| Survey {
            awaited: self.survey(&drift.content),
            approved: drift.content,
            fields: Vec::new(),
            evidence: Manifest::default(),
            manifest: Manifest::default(),
        });
        survey.fields = fields;
        for (kind, key, item) in evidence {
            survey.evidence.insert(kind, key, item);
        }
        self.reporting.survey = Some(survey);
    }

    /// Asks for each list that the server has.
    fn survey(&mut self, approved: &Content) -> BTreeSet<Kind> {
        let subject = approved.subject();
        let has = |&kind: &Kind| match &self.peers.capabilities {
            _ if subject.is_unpinned(kind) => false,
            Some(declared) => protocol::offers(declared, kind),
            None => {
                kind == Kind::Tools || (subject.manifests.iter()).any(|m| m.list(kind).count() > 0)
            }
        };
        let kinds: BTreeSet<_> = Kind::LISTED.into_iter().filter(has).collect();
        let view = self.peers.view.clone();
        for &kind in &kinds {
            self.list_for_itself(kind, &view);
        }
        kinds
    }

    /// Notes that the list `kind` has ended, and reports the manifest after the last.
    pub(super) fn surveyed(&mut self, kind: Kind, error: Option<&str>) {
        let Some(mut survey) = self.reporting.survey.take() else {
            return;
        };
        let is_absent = |error| kind == Kind::ResourceTemplates || wire::is_unknown_method(error);
        if survey.awaited.remove(&kind) {
            if !error.is_none_or(is_absent) {
                // A manifest with a list missing would pass for a complete one.
                return;
            }
            let items = self.seen.manifest.list(kind);
            let items = items.map(|(key, item)| (key.to_owned(), item.clone()));
            survey.manifest.replace(kind, items.collect());
        }
        if !survey.awaited.is_empty() {
            self.reporting.survey = Some(survey);
            return;
        }
        // What this client had no occasion to see is taken to be as approved.
        let approved = survey.approved.subject().manifests.iter();
        let assumed = approved.flat_map(Manifest::items);
        let assumed = assumed.filter(|(kind, ..)| !self.seen.complete.contains(kind));
        let unlisted = assumed.chain(self.seen.manifest.items());
        let unlisted = unlisted.filter(|(kind, ..)| !Kind::LISTED.contains(kind));
        for (kind, key, item) in unlisted.chain(survey.evidence.items()) {
            survey.manifest.insert(kind, key.into(), item.clone());
        }
        self.out.push_back(Output::Report(Report::Drift {
            approved: survey.approved,
            fields: survey.fields,
            manifest: Some(survey.manifest),
        }));
    }
}
