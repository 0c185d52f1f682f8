//! Principals, and the ledger's own next key.

use actix_web::{
    http::StatusCode,
    web::{Data, Path, Query},
};
use consent_proof::{
    Principal, Violation,
    lookup::{ProfileAnswer, Since},
    state::NOW,
    statement::Role,
};

use super::{
    app::{App, blocking, reply},
    auth::Reader,
    problem::{Problem, Result},
};

pub(super) async fn profile(
    reader: Reader,
    name: Path<Principal>,
    since: Query<Since>,
    app: Data<App>,
) -> Result {
    if !reader.reads_everything && reader.principal != *name {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "looking up another principal needs a role; ask an admin",
        ));
    }
    app.node.reach(since.size).await;
    let answer = blocking(&app, move |node| {
        let (snapshot, tree) = (node.snapshot.load_full(), node.tree());
        let (view, read) = (snapshot.view(&tree), |index| node.log.record(index));
        Ok(ProfileAnswer {
            anchor: view.anchor(*since, read)?,
            member: view.member(&name, read)?,
        })
    });
    reply(&answer.await?)
}

pub(super) async fn spare_ledger_key(reader: Reader, app: Data<App>) -> Result {
    let snapshot = app.node.snapshot.load_full();
    if !snapshot
        .state
        .authority()
        .holds(&reader.principal, Role::Admin, NOW)
    {
        return Err(Violation::MissingRole(reader.principal, Role::Admin).into());
    }
    let keys = app
        .node
        .keys
        .clone()
        .ok_or(crate::queue::Rejection::Mirror)?;
    reply(&blocking(&app, move |_| Ok(keys.create()?)).await?)
}
