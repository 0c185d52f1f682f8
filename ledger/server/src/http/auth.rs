//! Who is reading. A handler that takes a [`Reader`] cannot run for anyone else.

use std::{
    cell::RefCell,
    collections::HashMap,
    future::{Ready, ready},
    rc::Rc,
};

use actix_web::{FromRequest, HttpRequest, dev::Payload, http::header::AUTHORIZATION};
use consent_core::{Principal, key::PublicKey, state::State, statement::Statement, token::Token};
use consent_ledger::now;

use super::{Problem, Result, app_of};
use crate::index::is_public_kind;

const MAX_TOKENS: usize = 20_000;

/// The tokens whose signatures one worker has checked. Their dates and keys are checked each time.
#[derive(Default)]
pub(super) struct Tokens(RefCell<HashMap<Box<str>, Rc<Token>>>);

impl Tokens {
    fn get(&self, text: &str) -> Option<Rc<Token>> {
        self.0.borrow().get(text).cloned()
    }

    fn insert(&self, text: &str, token: Rc<Token>) {
        let mut known = self.0.borrow_mut();
        if known.len() >= MAX_TOKENS {
            known.clear();
        }
        known.insert(text.into(), token);
    }
}

/// An enrolled principal.
#[derive(Clone)]
pub(super) struct Reader {
    pub(super) principal: Principal,
    pub(super) key: PublicKey,
    /// Whether they hold any role.
    pub(super) reads_everything: bool,
}

impl Reader {
    pub(super) fn of(request: &HttpRequest) -> Result<Self> {
        let app = app_of(request)?;
        let header = request
            .headers()
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let text = match header.and_then(|header| header.split_once(' ')) {
            Some((scheme, text)) if scheme.eq_ignore_ascii_case("bearer") => text.trim(),
            _ => {
                return Err(Problem::unauthorized(
                    "send `Authorization: Bearer TOKEN`; `consent token` makes one",
                ));
            }
        };
        let tokens = request.app_data::<Tokens>();
        let known = tokens.and_then(|tokens| tokens.get(text));
        let token = known
            .clone()
            .map_or_else(|| Token::open(text).map(Rc::new), Ok)
            .map_err(Problem::unauthorized)?;
        let claims = &token.claims;
        claims.check_time(now()).map_err(Problem::unauthorized)?;
        if !app.origins.contains(&claims.aud) {
            let own = app.origins.join(" or ");
            return Err(Problem::unauthorized(format!(
                "the token is for another origin; this ledger is at {own}"
            )));
        }
        let snapshot = app.node.snapshot.load();
        snapshot.state.authenticate(&claims.sub, &token.key)?;
        if let (Some(tokens), None) = (tokens, known) {
            tokens.insert(text, token.clone());
        }
        let reads_everything = snapshot
            .state
            .authority()
            .roles(&claims.sub)
            .next()
            .is_some();
        Ok(Self {
            principal: claims.sub.clone(),
            key: token.key,
            reads_everything,
        })
    }

    /// The same reader, with the rights that they have in `state`.
    pub(super) fn renewed(self, state: &State) -> Result<Self> {
        state.authenticate(&self.principal, &self.key)?;
        let reads_everything = state.authority().roles(&self.principal).next().is_some();
        Ok(Self {
            reads_everything,
            ..self
        })
    }

    /// A member sees the decisions that bind them, and nobody's activity but their own.
    pub(super) fn may_see(&self, statement: &Statement) -> bool {
        self.reads_everything
            || statement.principal == self.principal
            || is_public_kind(statement.body.kind())
    }
}

impl FromRequest for Reader {
    type Error = Problem;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Self::of(request))
    }
}
