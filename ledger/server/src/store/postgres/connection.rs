//! One connection, used from one thread, on which every exchange has a deadline.

use std::{error::Error as _, ops::Range, time::Duration};

use consent_proof::{Digest, Time, log::Entry, time::MAX_SKEW};
use futures_util::future::{try_join, try_join3};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, Error, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Database;
use crate::{
    StoreError,
    error::Result,
    store::{Frame, LogSource, LossEvidence},
};

const DEADLINE: Duration = Duration::from_secs(15);
const SCHEMA_VERSION: i32 = 1;

/// A node that freezes within its turn must not hold up the others for long.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '5s'; SET default_transaction_isolation = 'read committed'";
/// The setting under which a commit would not be durable, if there is one.
const FRAGILE: &str = "CASE WHEN current_setting('fsync') = 'off' THEN 'fsync is off' \
    WHEN current_setting('synchronous_commit') = 'off' THEN 'synchronous_commit is off' \
    WHEN current_setting('full_page_writes') = 'off' THEN 'full_page_writes is off' END";
const UNLOGGED: &str = "SELECT min(relname::text) || ' is unlogged' FROM pg_class WHERE relpersistence <> 'p' \
    AND oid IN ('consent_ledger'::regclass, 'consent_entries'::regclass, 'consent_subjects'::regclass)";
const MILLIS: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// The one row of `consent_ledger`.
pub(super) struct Ledger {
    pub(super) size: u64,
    pub(super) tip: Vec<u8>,
    pub(super) time: Time,
    pub(super) later: Option<LossEvidence>,
    pub(super) moved: bool,
}

/// Dropping it closes it, which rolls back any turn.
pub(super) struct Connection {
    client: Client,
    look: Statement,
    lock: Statement,
    read: Statement,
    append: Statement,
    runtime: Runtime,
}

impl Connection {
    pub(super) fn open(database: &Database) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| StoreError::Database(error.to_string()))?;
        let tls = MakeRustlsConnect::new(database.tls.clone());
        let (client, link) = wait(&runtime, database.config.connect(tls))?;
        runtime.spawn(link);
        let ask = |sql: &str| {
            wait(&runtime, async {
                client
                    .query_one(sql, &[])
                    .await?
                    .try_get::<_, Option<String>>(0)
            })
        };
        require_durable(ask(&format!("SELECT {FRAGILE}"))?)?;
        wait(&runtime, client.batch_execute(SESSION))?;
        if ask("SELECT to_regclass('consent_ledger')::text")?.is_none() {
            // Nodes that start together would otherwise collide in the catalogue.
            let schema = concat!(
                "SELECT pg_advisory_xact_lock(hashtext('consent_ledger'));",
                include_str!("schema.sql")
            );
            wait(&runtime, client.batch_execute(schema))?;
        }
        require_durable(ask(UNLOGGED)?)?;
        let prepare = |sql: &str| wait(&runtime, client.prepare(sql));
        let columns = format!("size, tip, clock, later, moved, version, {FRAGILE}");
        // The clock is as steady as a single node's.
        let clock = format!(
            "CASE WHEN clock > {MILLIS} + {MAX_SKEW}000 THEN {MILLIS} ELSE greatest(clock, {MILLIS}) END"
        );
        Ok(Self {
            look: prepare(&format!("SELECT {columns} FROM consent_ledger"))?,
            lock: prepare(&format!(
                "UPDATE consent_ledger SET clock = {clock} RETURNING {columns}"
            ))?,
            read: prepare(
                "SELECT entry, statement FROM consent_entries WHERE index >= $1 AND index < $2 ORDER BY index",
            )?,
            append: prepare(
                "WITH added AS (INSERT INTO consent_entries SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bytea[])) \
                 UPDATE consent_ledger SET size = $4, tip = $5",
            )?,
            client,
            runtime,
        })
    }

    /// The ledger's row, without taking a turn.
    pub(super) fn look(&self) -> Result<Ledger> {
        ledger(&wait(
            &self.runtime,
            self.client.query_one(&self.look, &[]),
        )?)
    }

    /// Takes a turn, and in the same round trip reads the records at `indexes`.
    pub(super) fn begin(&self, indexes: Range<u64>) -> Result<(Ledger, Vec<Frame>)> {
        let begin = self.client.batch_execute("BEGIN");
        let all = try_join3(
            begin,
            self.client.query_one(&self.lock, &[]),
            self.read(indexes),
        );
        let ((), row, rows) = wait(&self.runtime, all)?;
        Ok((ledger(&row)?, frames(&rows)?))
    }

    async fn read(&self, indexes: Range<u64>) -> Result<Vec<Row>, Error> {
        let (start, end) = (indexes.start.cast_signed(), indexes.end.cast_signed());
        self.client.query(&self.read, &[&start, &end]).await
    }

    /// The index is the primary key, so no mistake of a node's can replace an entry.
    async fn insert(&self, records: &[(Entry, &[u8])]) -> Result<(), Error> {
        let Some((last, _)) = records.last() else {
            return Ok(());
        };
        let indexes: Vec<_> = records
            .iter()
            .map(|(entry, _)| entry.index.cast_signed())
            .collect();
        let (entries, statements): (Vec<_>, Vec<_>) = records
            .iter()
            .map(|(entry, signed)| (entry.bytes().to_vec(), *signed))
            .unzip();
        let (size, tip) = (last.index.cast_signed() + 1, last.hash().0.to_vec());
        self.client
            .execute(
                &self.append,
                &[&indexes, &entries, &statements, &size, &tip],
            )
            .await
            .map(drop)
    }

    pub(super) fn append(&self, records: &[(Entry, &[u8])]) -> Result {
        wait(&self.runtime, self.insert(records))
    }

    /// Appends and ends the turn in one round trip. If the first fails, the second rolls back.
    pub(super) fn commit(&self, records: &[(Entry, &[u8])]) -> Result {
        wait(
            &self.runtime,
            try_join(self.insert(records), self.client.batch_execute("COMMIT")),
        )
        .map(drop)
    }

    pub(super) fn execute(
        &self,
        sql: &str,
        values: &[&(dyn tokio_postgres::types::ToSql + Sync)],
    ) -> Result {
        wait(&self.runtime, self.client.execute(sql, values)).map(drop)
    }

    /// The bytes that `sql` finds by `digest`.
    pub(super) fn find(&self, sql: &str, digest: Digest) -> Result<Option<Vec<u8>>> {
        wait(&self.runtime, async {
            let row = self.client.query_opt(sql, &[&digest.0.as_slice()]).await?;
            row.map(|row| row.try_get(0)).transpose()
        })
    }
}

impl LogSource for Connection {
    fn frames(&mut self, indexes: Range<u64>) -> Result<Vec<Frame>> {
        frames(&wait(&self.runtime, self.read(indexes))?)
    }

    fn subject(&mut self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.find(
            "SELECT content FROM consent_subjects WHERE digest = $1",
            digest,
        )
    }
}

fn wait<T>(runtime: &Runtime, exchange: impl Future<Output = Result<T, Error>>) -> Result<T> {
    match runtime.block_on(async { tokio::time::timeout(DEADLINE, exchange).await }) {
        Ok(outcome) => outcome.map_err(failure),
        Err(_) => Err(StoreError::Database("it did not answer in time".into())),
    }
}

fn failure(error: Error) -> StoreError {
    StoreError::Database(match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}{}", remedy(&cause.to_string())),
        (None, None) => error.to_string(),
    })
}

/// What to do about the failures that a hosted service's own URL often ends in.
fn remedy(cause: &str) -> &'static str {
    if cause.contains("not valid for name") {
        "; if its CA signs for this database alone, use sslmode=verify-ca with sslrootcert=FILE"
    } else if cause.contains("UnknownIssuer") || cause.contains("CaUsedAsEndEntity") {
        "; TLS is always verified, so download the provider's CA and add sslrootcert=FILE to the URL"
    } else if cause.contains("password missing") {
        "; put it in the URL or in PGPASSWORD, as no password file is read"
    } else {
        ""
    }
}

fn require_durable(fragile: Option<String>) -> Result {
    fragile.map_or(Ok(()), |why| {
        Err(StoreError::Database(format!(
            "{why}, so a crash could lose an acknowledged record; change that"
        )))
    })
}

fn ledger(row: &Row) -> Result<Ledger> {
    let number = |column| {
        row.try_get::<_, i64>(column)
            .map(i64::cast_unsigned)
            .map_err(failure)
    };
    if row.try_get::<_, i32>(5).map_err(failure)? != SCHEMA_VERSION {
        return Err(StoreError::Database(
            "a later version of consent made its tables; upgrade this node".into(),
        ));
    }
    require_durable(row.try_get(6).map_err(failure)?)?;
    let later = row
        .try_get::<_, Option<&str>>(3)
        .map_err(failure)?
        .map(serde_json::from_str)
        .transpose();
    Ok(Ledger {
        size: number(0)?,
        tip: row.try_get(1).map_err(failure)?,
        time: Time::from_millis(number(2)?),
        later: later
            .map_err(|error| StoreError::Database(format!("`later` cannot be read: {error}")))?,
        moved: row.try_get(4).map_err(failure)?,
    })
}

fn frames(rows: &[Row]) -> Result<Vec<Frame>> {
    let frame = |row: &Row| {
        Some(Frame {
            entry: Entry::from_bytes(row.try_get(0).ok()?)?,
            signed: row.try_get(1).ok()?,
        })
    };
    let frames = rows.iter().map(frame).collect::<Option<_>>();
    frames.ok_or_else(|| StoreError::Database("an entry in it is damaged".into()))
}
