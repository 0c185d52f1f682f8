//! What the decision is asked.

use std::sync::Arc;

use consent_proof::lookup::Standing;

use crate::{
    filter::{Asker, Context},
    subject::{
        Observation,
        launch::{Argon2Sealer, LiveLaunch, Sealer},
    },
};

/// Who wants to use a server, how, and what it has shown so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Question<'a> {
    /// What the running server has shown, or saved lists.
    pub observations: &'a [Observation],
    /// What stands between the server and its client.
    pub delivery: Delivery,
    /// Where it runs, such as `production`. An `asker` states their own.
    pub environment: Option<&'a str>,
    /// Who asks, if that is not simply whoever looked the server up.
    pub asker: Option<&'a Arc<Asker>>,
}

/// What stands between a server and its client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delivery {
    /// It is not known, or the program that asks will apply the permit itself.
    #[default]
    Unknown,
    /// Nothing, so no item can be hidden from the client.
    Unguarded,
    /// A guard, which hides items, and serves frozen fields as they were approved.
    Guarded,
}

impl Question<'_> {
    pub(super) fn asker(&self, standing: &Standing) -> Arc<Asker> {
        self.asker.cloned().unwrap_or_else(|| {
            let environment = self.environment.map(Into::into);
            Asker::of(
                standing,
                Context {
                    environment,
                    ..Context::default()
                },
            )
            .into()
        })
    }
}

/// What a client sees of a server: a launch that is yet to be measured, and a question about it.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    /// Absent for saved lists.
    pub launch: Option<&'a LiveLaunch>,
    /// What compares the launch's secrets with their seals.
    pub sealer: &'a dyn Sealer,
    /// The rest.
    pub question: Question<'a>,
}

impl<'a> Seen<'a> {
    /// A launch that has not been started. Judge it first, and start it only if it is approved.
    pub fn launch(launch: &'a LiveLaunch, sealer: &'a dyn Sealer) -> Self {
        Self {
            launch: Some(launch),
            sealer,
            question: Question::default(),
        }
    }

    /// Saved lists, with no launch. A verdict on these says nothing about starting a server.
    pub fn snapshot(observations: &'a [Observation]) -> Self {
        Self {
            launch: None,
            sealer: &Argon2Sealer,
            question: Question {
                observations,
                ..Question::default()
            },
        }
    }

    /// With what the running server has shown.
    #[must_use]
    pub fn showing(mut self, observation: &'a Observation) -> Self {
        self.question.observations = std::slice::from_ref(observation);
        self
    }

    /// In an environment, such as `production`.
    #[must_use]
    pub fn environment(mut self, environment: Option<&'a str>) -> Self {
        self.question.environment = environment;
        self
    }
}
