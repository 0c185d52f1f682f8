//! Which tolerances a subject gets: those typed, those of the approval that it follows, and those
//! proposed that the user accepts.

use consent_ledger::Ledger;
use consent_proof::{Format, text::visible};
use consent_verdict::subject::{Subject, Tolerance};

use super::{Options, review::Review};
use crate::{
    exit::{Failure, Result},
    output::{command_line, note},
    selection::Target,
    survey::Survey,
    team,
};

impl Review<'_> {
    pub(super) fn tolerate(
        &self,
        target: &Target,
        survey: Survey,
        followed: Option<&Subject>,
    ) -> Result<Subject> {
        let Survey {
            mut subject,
            proposed,
        } = survey;
        let typed = typed(self.ledger, self.options, &subject)?;
        let format = self.ledger.format()?;
        subject
            .tolerances
            .retain(|tolerance| tolerance.format() <= format);
        let inherited = followed
            .iter()
            .flat_map(|old| old.tolerances.iter().cloned());
        // What a rule for a whole list takes out of the subject can need no other.
        subject = subject.tolerating(typed.into_iter().chain(inherited));

        let label = &target.label;
        let mut offers = Vec::from_iter(
            proposed
                .into_iter()
                .map(|it| (it, "varies from run to run")),
        );
        let is_remote = subject
            .launch
            .as_ref()
            .is_some_and(|launch| launch.url.is_some());
        if is_remote && !offers.iter().any(|(it, _)| *it == Tolerance::of_version()) {
            offers.push((
                Tolerance::of_version(),
                "may report another version after each deployment",
            ));
        }
        for (tolerance, why) in offers {
            let tolerance = tolerance.in_format(format);
            if subject.tolerates(&tolerance) || subject.why_idle(&tolerance).is_some() {
                continue;
            }
            let text = tolerance.to_string();
            // A reviewer must still accept what a request proposes.
            if self.is_together
                || self.options.is_automatic
                || self
                    .options
                    .sign
                    .consent
                    .offer(&format!("{label} {why}. Tolerate {}?", visible(&text)))?
            {
                subject = subject.tolerating([tolerance]);
            } else {
                note!(
                    "{label} {why}; to allow that, add {}",
                    command_line(["--tolerate", &text])
                );
            }
        }
        Ok(match followed {
            Some(old) => subject.keeping_labels_of(old),
            None => subject,
        })
    }
}

/// Those on the command line, each of which must be able to do something for `subject`.
pub(super) fn typed(
    ledger: &Ledger,
    options: &Options,
    subject: &Subject,
) -> Result<Vec<Tolerance>> {
    let mut all = Vec::new();
    for typed in &options.tolerate {
        let flag = command_line(["--tolerate", &typed.to_string()]);
        if typed.format() == Format::Two {
            team::format::require(ledger, &flag, options.sign.consent)?;
        }
        let tolerance = typed.clone().in_format(ledger.format()?);
        if let Some(why) = subject.why_idle(&tolerance) {
            let name = visible(&subject.identity);
            return Err(Failure::usage(format!(
                "{flag} could have no effect on {name}: {why}"
            )));
        }
        all.push(tolerance);
    }
    Ok(all)
}
