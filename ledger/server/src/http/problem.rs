//! Errors as RFC 9457 problem documents.

use std::{fmt, io};

use actix_web::{
    HttpResponse, ResponseError,
    http::{StatusCode, header},
};
use consent_proof::{Violation, api, state::Fault};

use crate::{error::is_disk_full, queue::Rejection};

/// Parsers quote their input, which a stranger can make long.
const MAX_DETAIL: usize = 1000;

pub(super) type Result<T = HttpResponse> = std::result::Result<T, Problem>;

/// Why a request failed, with the status to answer.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    status: StatusCode,
    detail: String,
    /// In seconds.
    retry_after: Option<u64>,
}

impl Problem {
    /// A problem with any status.
    pub fn new(status: StatusCode, detail: impl fmt::Display) -> Self {
        Self {
            status,
            detail: detail.to_string().chars().take(MAX_DETAIL).collect(),
            retry_after: None,
        }
    }

    pub(super) fn too_many(detail: impl fmt::Display, seconds: u64) -> Self {
        Self {
            retry_after: Some(seconds),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
        }
    }

    /// The request is malformed.
    pub fn bad_request(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    /// The caller has not shown who they are.
    pub fn unauthorized(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, detail)
    }

    /// There is no such thing, or none that the caller may see.
    pub fn not_found(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        if self.status == StatusCode::UNAUTHORIZED {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        }
        if let Some(seconds) = self.retry_after {
            response.insert_header((header::RETRY_AFTER, seconds));
        }
        response
            .content_type("application/problem+json")
            .json(api::Problem {
                title: self.status.canonical_reason().unwrap_or_default().into(),
                status: self.status.as_u16(),
                detail: self.detail.clone(),
            })
    }
}

impl From<Violation> for Problem {
    fn from(violation: Violation) -> Self {
        let status = match violation.fault() {
            Fault::Malformed => StatusCode::BAD_REQUEST,
            Fault::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Fault::Unauthenticated => StatusCode::UNAUTHORIZED,
            Fault::Forbidden => StatusCode::FORBIDDEN,
            Fault::Conflict => StatusCode::CONFLICT,
        };
        Self::new(status, violation)
    }
}

impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Rule(violation) => violation.into(),
            Rejection::Erased => Self::new(
                StatusCode::GONE,
                "the subject was erased, and only an approval can store it again",
            ),
            Rejection::Mirror => Self::new(
                StatusCode::NOT_IMPLEMENTED,
                "this is a mirror, which takes no writes; list a node of the ledger in your settings too",
            ),
            Rejection::DiskFull => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the ledger's disk is full, so this was not stored; its operator must free some space. What room is left is kept for revoking, denying and removing",
            ),
            Rejection::Unavailable(why) => Self::new(StatusCode::SERVICE_UNAVAILABLE, why),
        }
    }
}

impl From<consent_access::Error> for Problem {
    fn from(error: consent_access::Error) -> Self {
        match error {
            consent_access::Error::Unreachable(why) => Self::new(StatusCode::BAD_GATEWAY, why),
            consent_access::Error::Refused(why) => Self::unauthorized(why),
        }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        tracing::error!("storage failed: {error}");
        if is_disk_full(&error) {
            return Rejection::DiskFull.into();
        }
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the ledger's storage failed: {}", error.kind()),
        )
    }
}
