//! Reading a request's body, so that no slow or large one can hold the service's memory for long.

use std::time::Duration;

use actix_web::{
    http::StatusCode,
    rt::time::timeout,
    web::{Bytes, Payload},
};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::problem::{Problem, Result};

/// The time that any body has, and the slowest rate at which a large one may arrive.
const BASE_TIME: Duration = Duration::from_secs(10);
const BYTES_PER_SECOND: usize = 512 << 10;

/// The bytes of large bodies that may be in memory at once. Parsing one takes several times that.
const BUDGET: usize = 80 << 20;
static LARGE: Semaphore = Semaphore::const_new(BUDGET);

/// Waits for room for a large body of `bytes`, which lasts until the permit is dropped.
pub(super) async fn reserve(bytes: usize) -> Result<SemaphorePermit<'static>> {
    let permit = timeout(BASE_TIME / 2, LARGE.acquire_many(bytes.min(BUDGET) as u32)).await;
    permit
        .ok()
        .and_then(std::result::Result::ok)
        .ok_or_else(|| {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the ledger is busy with other large subjects; try again shortly",
            )
        })
}

pub(super) async fn read(
    payload: Payload,
    limit: usize,
    too_large: impl FnOnce() -> Problem,
) -> Result<Bytes> {
    let allowed = BASE_TIME + Duration::from_secs((limit / BYTES_PER_SECOND) as u64);
    timeout(allowed, payload.to_bytes_limited(limit))
        .await
        .map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?
        .map_err(|_| too_large())?
        .map_err(Problem::bad_request)
}
