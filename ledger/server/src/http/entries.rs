//! The log: its records, proofs and tiles.

use std::io;

use actix_web::{
    HttpResponse,
    http::{StatusCode, header::ContentType},
    web::{Data, Path, Query},
};
use consent_core::{
    api::Filter,
    log::tile::{self, Tile},
    lookup::Proven,
    statement::{Body, Signed, Statement},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{App, Problem, Result, auth::Reader, blocking, reply};

pub(super) async fn list(reader: Reader, Query(filter): Query<Filter>, app: Data<App>) -> Result {
    if filter
        .kind
        .as_deref()
        .is_some_and(|kind| !Body::KINDS.contains(&kind))
    {
        return Err(Problem::bad_request(format!(
            "`kind` must be one of {}",
            Body::KINDS.join(", ")
        )));
    }
    let page = blocking(&app, move |node| {
        let visible: &dyn Fn(&Statement) -> bool = &|statement| reader.may_see(statement);
        Ok(node.index.page(
            node,
            &filter,
            Some(visible).filter(|_| !reader.reads_everything),
        )?)
    });
    reply(&page.await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EntryQuery {
    /// The size of the head under which to prove it; the latest unless given.
    size: Option<u64>,
}

pub(super) async fn one(
    reader: Reader,
    index: Path<u64>,
    query: Query<EntryQuery>,
    app: Data<App>,
) -> Result {
    let size = query
        .size
        .unwrap_or_else(|| app.node.snapshot.load().head.size);
    let inclusion = app.node.tree().prove_inclusion(*index, size);
    let inclusion =
        inclusion.ok_or_else(|| Problem::not_found(format!("the log has no entry {index}")))?;
    let frame = app.node.log.frame(*index)?;
    if !reader.may_see(&Signed::parse(&frame.signed)?.statement) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "this entry is another principal's; reading it needs the auditor role",
        ));
    }
    reply(&Proven {
        inclusion,
        record: frame.into_record()?,
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ConsistencyQuery {
    /// The smaller size.
    from: u64,
    /// The larger size.
    to: u64,
}

pub(super) async fn consistency(
    _: Reader,
    query: Query<ConsistencyQuery>,
    app: Data<App>,
) -> Result {
    let proof = app.node.tree().prove_consistency(query.from, query.to);
    reply(&proof.ok_or_else(|| {
        Problem::not_found("`from` must be 1 or more, and `to` between that and the log's size")
    })?)
}

pub(super) async fn tile(_: Reader, path: Path<String>, app: Data<App>) -> Result {
    let tile: Tile = format!("tile/{path}").parse().map_err(Problem::not_found)?;
    let bytes = blocking(&app, move |node| {
        let span = tile.span(node.snapshot.load().head.size);
        let span = span.ok_or_else(|| Problem::not_found("the log has not reached this tile"))?;
        if let Some(hashes) = tile.hashes(&node.tree()) {
            return Ok(hashes);
        }
        let entries = span.map(|index| node.log.frame(index).map(|frame| frame.entry.bytes()));
        Ok(tile::bundle(entries.collect::<io::Result<Vec<_>>>()?))
    });
    Ok(HttpResponse::Ok()
        .content_type(ContentType::octet_stream())
        .body(bytes.await?))
}
