//! The log: its records, proofs and tiles.

use std::{io, slice};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{StatusCode, header::ContentType},
    web::{Data, Path, Query},
};
use consent_proof::{
    Principal, Record,
    api::Filter,
    log::tile::{self, Tile},
    lookup::{Exhibit, Proven},
    statement::Signed,
    text::clip,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    app::{App, blocking, reply},
    auth::Reader,
    problem::{Problem, Result},
};
use crate::node::Node;

pub(super) async fn list(reader: Reader, request: HttpRequest, app: Data<App>) -> Result {
    let pairs = serde_urlencoded::from_str::<Vec<_>>(request.query_string());
    let filter = read_filter(&pairs.map_err(Problem::bad_request)?, &app.node)?;
    let page = blocking(&app, move |node| {
        Ok(node.index.page(&filter, reader.as_member())?)
    });
    reply(&page.await?)
}

/// Reads a filter from the pairs of a query. An error names the pair at fault.
pub(super) fn read_filter(pairs: &[(String, String)], node: &Node) -> Result<Filter> {
    let read = |pairs: &[(String, String)]| {
        serde_urlencoded::from_str::<Filter>(
            &serde_urlencoded::to_string(pairs).unwrap_or_default(),
        )
    };
    let filter = read(pairs).map_err(|error| {
        let culprit = pairs
            .iter()
            .find_map(|pair| Some((&pair.0, read(slice::from_ref(pair)).err()?)));
        Problem::bad_request(match culprit {
            Some((name, error)) => format!("`{}` is not valid: {error}", clip(name, 40)),
            None => error.to_string(),
        })
    })?;
    filter.check().map_err(Problem::bad_request)?;
    let size = node.snapshot.load().head.size;
    if filter.from > Some(size) {
        return Err(Problem::bad_request(format!(
            "`from` is past the end of the log, which has {size} entries"
        )));
    }
    Ok(filter)
}

impl Reader {
    /// The reader's name, if they see no more than a member does.
    pub fn as_member(&self) -> Option<&Principal> {
        if self.reads_everything {
            None
        } else {
            Some(&self.principal)
        }
    }

    /// The record at `index` in a log of `size`, if this reader may see it.
    pub(super) fn record(&self, node: &Node, index: u64, size: u64) -> Result<(Record, Signed)> {
        if index >= size {
            return Err(Problem::not_found(format!("the log has no entry {index}")));
        }
        let frame = node.log.frame(index)?;
        let signed = Signed::parse(&frame.signed)?;
        if !self.may_see(&signed.statement) {
            let detail = "this entry is another principal's; reading it needs the auditor role";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        Ok((frame.into_record()?, signed))
    }

    /// That record with all that verifies it offline.
    pub(super) fn exhibit(&self, node: &Node, index: u64) -> Result<Exhibit> {
        let snapshot = node.snapshot.load_full();
        let (record, Signed { statement, .. }) = self.record(node, index, snapshot.head.size)?;
        let mut exhibit = snapshot
            .view(&node.tree())
            .exhibit(record, &statement, |index| node.log.record(index))?;
        if let Some(digest) = statement.body.digest()
            && self.may_read_subject(node, digest)?
        {
            let text = node
                .subjects
                .read(digest)?
                .filter(|bytes| self.may_read(bytes))
                .and_then(|bytes| String::from_utf8(bytes).ok());
            exhibit.subject = text.and_then(|text| RawValue::from_string(text).ok());
        }
        Ok(exhibit)
    }
}

pub(super) async fn proof(reader: Reader, index: Path<u64>, app: Data<App>) -> Result {
    reply(&blocking(&app, move |node| reader.exhibit(node, *index)).await?)
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
    let (record, _) = reader.record(&app.node, *index, size)?;
    reply(&Proven { inclusion, record })
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
    app.node.reach(query.to).await;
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
        let entries = (node.log.frames(span)).map(|frame| frame.map(|frame| frame.entry.bytes()));
        Ok(tile::bundle(entries.collect::<io::Result<Vec<_>>>()?))
    });
    Ok(HttpResponse::Ok()
        .content_type(ContentType::octet_stream())
        .body(bytes.await?))
}
