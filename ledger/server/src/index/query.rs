//! Answering a filter: the indexes name candidates, and the log itself says which match.

use std::{io, ops::Range, sync::atomic::Ordering};

use consent_core::{
    api::{Filter, Page},
    statement::{Signed, Statement},
};

use super::{BATCH, Index, guarded, postings::Term};
use crate::node::Node;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// The most records that one page examines.
const MAX_EXAMINED: usize = 4 * BATCH as usize;
const STEP: usize = 256;

impl Index {
    /// One page of the records that match `filter`, and that are `visible` if that is given.
    pub(crate) fn page(
        &self,
        node: &Node,
        filter: &Filter,
        visible: Option<&dyn Fn(&Statement) -> bool>,
    ) -> io::Result<Page> {
        let size = node.snapshot.load().head.size;
        let mut range = filter.from.unwrap_or(0)..filter.before.unwrap_or(size).min(size);
        let (term, limit) = (
            Term::of_filter(filter),
            filter.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT),
        );
        let (mut records, mut examined) = (Vec::new(), 0);
        while !range.is_empty() && records.len() < limit && examined < MAX_EXAMINED {
            let candidates = self.candidates(term, range.clone(), filter.reverse);
            if candidates.is_empty() {
                range = 0..0;
            }
            for index in candidates {
                let frame = node.log.frame(index)?;
                let wanted = (term.is_none() && visible.is_none()) || {
                    let statement = Signed::parse(&frame.signed)
                        .map_err(io::Error::other)?
                        .statement;
                    matches(filter, &statement) && visible.is_none_or(|visible| visible(&statement))
                };
                if wanted {
                    records.push(frame.into_record()?);
                }
                range = if filter.reverse {
                    range.start..index
                } else {
                    index + 1..range.end
                };
                examined += 1;
                if records.len() == limit {
                    break;
                }
            }
        }
        let next = if filter.reverse {
            range.end
        } else {
            range.start
        };
        Ok(Page {
            records,
            next: (!range.is_empty()).then_some(next),
        })
    }

    /// The next indexes in `range` that may have `term`. Where there is no index, that is all of them.
    fn candidates(&self, term: Option<Term>, range: Range<u64>, reverse: bool) -> Vec<u64> {
        let every = |range: Range<u64>| -> Vec<u64> {
            if reverse {
                range.rev().take(STEP).collect()
            } else {
                range.take(STEP).collect()
            }
        };
        let (Some(term), Some(postings)) = (term, self.postings.load_full()) else {
            return every(range);
        };
        let edge = postings.size().clamp(range.start, range.end);
        if reverse && edge < range.end {
            return every(edge..range.end);
        }
        match guarded(|| postings.find(term, range.start..edge, reverse, STEP)) {
            Ok(found) if found.is_empty() => every(edge..range.end),
            Ok(found) => found,
            Err(_) => {
                self.broken.store(true, Ordering::Relaxed);
                every(range)
            }
        }
    }
}

fn matches(
    filter: &Filter,
    Statement {
        body,
        id,
        principal,
        ..
    }: &Statement,
) -> bool {
    filter
        .server
        .as_ref()
        .is_none_or(|server| body.server() == Some(server))
        && filter
            .principal
            .as_ref()
            .is_none_or(|wanted| wanted == principal)
        && filter.kind.as_ref().is_none_or(|kind| kind == body.kind())
        && filter
            .digest
            .is_none_or(|digest| body.digest() == Some(digest))
        && filter.id.is_none_or(|wanted| wanted == *id)
}
