//! Lists, checked page by page as they pass, whether the client or the relay asked for them.

use std::{borrow::Cow, collections::BTreeSet};

use consent_verdict::subject::{Kind, Observation, manifest::Tally};

use super::{
    Decision, Relay,
    call::Call,
    code,
    pending::{Expect, Origin, Pending},
    resources::without_free_text,
    walk::Walk,
};
use crate::{
    cursors::{Cursors, Next},
    mirror, protocol,
    wire::{self, Malformed, Object},
};

/// How long the relay waits for a list of its own, in seconds.
const PATIENCE: u64 = 60;
const MAX_CURSOR_BYTES: usize = 4096;

/// The items of one page that the client may have, and the next page's cursor as JSON.
struct Page<'a> {
    items: Vec<(String, &'a str)>,
    cursor: Option<&'a str>,
}

impl Relay {
    fn begin_walk(&mut self, kind: Kind, view: &str, is_whole: bool) -> Box<Walk> {
        Box::new(Walk {
            kind,
            view: view.into(),
            is_own: false,
            is_whole,
            began: self.now,
            staleness: self.lists.of(kind).staleness,
            scope: self.tools_in_scope().cloned(),
            seen: Observation::default(),
            tally: Tally::default(),
            cursors: Cursors::default(),
        })
    }

    /// The walk that the client's request for a page begins or continues.
    pub(super) fn walk_for(&mut self, kind: Kind, call: &Call) -> Result<Box<Walk>, Malformed> {
        let Some(cursor) = call.params.given("cursor") else {
            return Ok(self.begin_walk(kind, &call.view, true));
        };
        let cursor = wire::string(cursor).ok_or(Malformed::Shape("its cursor is not a string"))?;
        let paused = &mut self.lists.of(kind).paused;
        Ok(
            match paused.take_if(|(next, walk)| *next == cursor && walk.view == call.view) {
                Some((_, walk)) => walk,
                None => {
                    let mut walk = self.begin_walk(kind, &call.view, false);
                    walk.cursors.follow(&cursor);
                    walk
                }
            },
        )
    }

    /// Asks the server for a list, unless the relay already has.
    pub(super) fn list_for_itself(&mut self, kind: Kind, view: &str) {
        let is_asked = self.exchanges.pending.values().any(|pending| {
            matches!(&pending.expect, Expect::Page(w) if w.is_own && w.kind == kind && w.view == view)
        });
        if !is_asked {
            let mut walk = self.begin_walk(kind, view, true);
            walk.is_own = true;
            self.ask_for_page(walk, None);
        }
    }

    fn ask_for_page(&mut self, walk: Box<Walk>, cursor: Option<&str>) {
        let mut params = Object::default();
        if !walk.view.is_empty() {
            params.set("_meta", &walk.view);
        }
        if let Some(cursor) = cursor {
            params.set("cursor", cursor);
        }
        let (method, params) = (protocol::list_method(walk.kind), params.text());
        let (origin, expect) = (None, Expect::Page(walk));
        self.ask(method, Some(&params), Pending { origin, expect });
    }

    pub(super) fn abandon_slow_lists(&mut self) {
        let now = self.now;
        let slow = self.exchanges.take_entries(|pending| {
            matches!(&pending.expect, Expect::Page(w) if w.is_own && now > w.began.plus(PATIENCE))
        });
        for (id, pending) in slow {
            self.cancel_upstream(id, &Object::default());
            let error = self.error(code::UPSTREAM, "did not answer a request for its list");
            self.fail(pending, &error);
        }
    }

    /// Drops what is known of `kinds`, so that each use waits for a new list.
    pub(super) fn forget(&mut self, kinds: &[Kind]) {
        self.callable.clear();
        self.lists.mark_stale(kinds.iter().copied());
        for &kind in kinds {
            self.seen.swap(&mut Observation::default(), kind);
        }
    }

    pub(super) fn forget_lists(&mut self) {
        self.forget(&Kind::LISTED);
        self.forget(&[Kind::Contents]);
    }

    pub(super) fn walk_failed(&mut self, walk: &Walk, error: &str) {
        self.forget(&[walk.kind]);
        if walk.is_own {
            self.list_ended(walk.kind, &walk.view, Some(error));
            self.surveyed(walk.kind, Some(error));
        }
    }

    /// Checks one page, and passes it on if the client asked for it.
    pub(super) fn page_arrived(&mut self, origin: Option<Origin>, mut walk: Box<Walk>, text: &str) {
        let kind = walk.kind;
        let checked =
            Object::parse(text, &[kind.name(), "nextCursor", "_meta"]).and_then(|result| {
                let info = self.check_info(&result)?;
                Ok((self.check_page(&mut walk, &result)?, result, info))
            });
        let (page, result, info) = match checked {
            Ok(checked) => checked,
            Err(why) => {
                let (expect, error) = (Expect::Page(walk), self.bad_reply(why));
                return self.fail(Pending { origin, expect }, &error);
            }
        };
        let is_complete = walk.seen.complete.contains(&kind);
        self.judge_walk(&mut walk, &page);
        if let Some(origin) = &origin {
            let reply = self.check_open().map(|()| {
                let items = self.filter(&walk, &page);
                let mut reply = Object::default();
                reply.set(kind.name(), &items);
                if let Some(cursor) = page.cursor {
                    reply.set("nextCursor", cursor);
                }
                self.envelope(reply, origin, &result, info.as_deref())
            });
            self.pass_on(origin, reply.as_deref().map_err(String::as_str));
        }
        // The client got tools before this list told the approvals apart.
        let is_only_page = kind == Kind::Tools && walk.cursors.is_empty();
        if is_complete && !is_only_page && self.tools_in_scope() != walk.scope.as_ref() {
            self.announce_changes();
        }
        match page.cursor {
            Some(cursor) if walk.is_own => self.ask_for_page(walk, Some(cursor)),
            // A list that is not pinned is not gathered either, so it can be of any length.
            Some(_) if self.is_live(kind) => {}
            Some(cursor) => {
                let paused = wire::string(cursor).map(|cursor| (cursor.into_owned(), walk));
                self.lists.of(kind).paused = paused;
            }
            None if is_complete => self.complete(*walk),
            None => {}
        }
    }

    /// Ends a walk with a page of the relay's own, which has nothing on it.
    pub(super) fn empty_page(&mut self, origin: Option<Origin>, walk: Box<Walk>) {
        let page = format!(r#"{{"{}":[]}}"#, walk.kind.name());
        self.page_arrived(origin, walk, &page);
    }

    fn tools_in_scope(&self) -> Option<&BTreeSet<String>> {
        self.permit.as_ref()?.allowance.tools.as_ref()
    }

    fn check_page<'a>(&self, walk: &mut Walk, result: &Object<'a>) -> Result<Page<'a>, Malformed> {
        let list = match result.get(walk.kind.name()) {
            None => return Err(Malformed::Shape("it lacks its list")),
            Some("null") => "[]",
            Some(list) => list,
        };
        let mut items = Vec::new();
        for raw in wire::elements(list)? {
            let (key, item) = self.read_item(walk.kind, raw)?;
            if walk.seen.manifest.get(walk.kind, &key) == Some(&item) {
                continue;
            }
            (walk.tally.add(item.text().len()))
                .map_err(|_| Malformed::Shape("its list is over 10,000 items or 16 MiB"))?;
            walk.seen.note(walk.kind, key.clone(), item);
            items.push((key, raw));
        }
        let mut cursor = result.given("nextCursor");
        if let Some(raw) = cursor {
            let text = wire::string(raw).filter(|text| text.len() <= MAX_CURSOR_BYTES);
            let text = text.ok_or(Malformed::Shape("its cursor is not a short string"))?;
            match walk.cursors.follow(&text) {
                Next::Page => {}
                Next::End => cursor = None,
                Next::Endless => return Err(Malformed::Shape("its list never ends")),
            }
        }
        if cursor.is_none() && walk.is_whole {
            walk.seen.complete.insert(walk.kind);
        }
        Ok(Page { items, cursor })
    }

    /// Judges the server with this walk in place of the last complete list, unless the walk is
    /// unfinished and the permit in hand covers its latest page.
    fn judge_walk(&mut self, walk: &mut Walk, page: &Page) {
        let (kind, seen) = (walk.kind, &walk.seen);
        let is_covered = |(key, _): &(String, _)| {
            (seen.manifest.get(kind, key)).is_some_and(|item| self.is_approved(kind, key, item))
        };
        if seen.complete.is_empty() {
            if seen.repeated.is_empty() && page.items.iter().all(is_covered) {
                return;
            }
            self.lists.of(kind).fresh = None;
        }
        self.seen.swap(&mut walk.seen, kind);
        self.rule();
        self.seen.swap(&mut walk.seen, kind);
    }

    /// The JSON array of the items that the client may have.
    fn filter(&self, walk: &Walk, page: &Page) -> String {
        let is_mirrored = self.mirrors_arguments && !walk.view.is_empty();
        let served = page.items.iter().filter_map(|(key, raw)| {
            let text = self.passed(&walk.seen, walk.kind, key, raw)?;
            match walk.kind {
                Kind::Resources => without_free_text(text),
                Kind::Tools if is_mirrored && !mirror::is_possible(text) => None,
                _ => Some(Cow::Borrowed(text)),
            }
        });
        let mut array =
            String::with_capacity(page.items.iter().map(|i| i.1.len() + 1).sum::<usize>() + 2);
        array.push('[');
        let is_first_page =
            walk.is_whole && walk.seen.manifest.list(walk.kind).count() == page.items.len();
        for (position, mut item) in served.enumerate() {
            if position == 0
                && walk.kind == Kind::Tools
                && is_first_page
                && let Some(longer) = self.with_missed_instructions(&item)
            {
                item = longer.into();
            }
            array.extend([if position > 0 { "," } else { "" }, &item]);
        }
        array + "]"
    }

    fn complete(&mut self, mut walk: Walk) {
        self.callable.clear();
        self.seen.swap(&mut walk.seen, walk.kind);
        // Without a verdict on it, a list vouches for nothing.
        let is_judged = self.ruling.decision != Decision::Unsure;
        let list = self.lists.of(walk.kind);
        let is_fresh = is_judged && list.staleness == walk.staleness;
        list.fresh = is_fresh.then(|| (walk.began, walk.view.clone()));
        if walk.is_own && is_judged {
            self.list_ended(walk.kind, &walk.view, None);
        }
        self.report_load();
        self.surveyed(walk.kind, None);
    }

    /// Whether the client gets an empty list of `kind`, and the server is not asked.
    pub(super) fn is_unserved(&self, kind: Kind) -> bool {
        let permit = self.permit.as_ref();
        let is_unpinned = permit.is_some_and(|permit| permit.content.subject().is_unpinned(kind));
        is_unpinned && !self.is_live(kind) && self.enforces() || self.was_wrongly_declared(kind)
    }

    pub(super) fn is_live(&self, kind: Kind) -> bool {
        (self.permit.as_ref()).is_some_and(|permit| permit.content.subject().is_live(kind))
    }

    /// Checks the reply to `skills/get` as a page of one skill, and returns what the client gets.
    pub(super) fn skill_arrived(&mut self, origin: &Origin, text: &str) -> Result<String, String> {
        let bad = |relay: &Self, why| relay.bad_reply(why);
        let result = Object::parse(text, &["skill", "_meta"]).map_err(|why| bad(self, why))?;
        let info = self.check_info(&result).map_err(|why| bad(self, why))?;
        let raw = result.get("skill").unwrap_or("null");
        let (key, item) = (self.read_item(Kind::Skills, raw)).map_err(|why| bad(self, why))?;
        let mut walk = self.begin_walk(Kind::Skills, "", false);
        walk.seen.note(Kind::Skills, key.clone(), item);
        let (items, cursor) = (vec![(key.clone(), raw)], None);
        self.judge_walk(&mut walk, &Page { items, cursor });
        self.check_open()?;
        let skill = self.passed(&walk.seen, Kind::Skills, &key, raw);
        let mut reply = Object::default();
        reply.set("skill", skill.ok_or_else(|| self.withheld())?);
        Ok(self.envelope(reply, origin, &result, info.as_deref()))
    }

    pub(super) fn withheld(&self) -> String {
        self.error(code::REFUSED, "sent content that is not as approved")
    }
}
