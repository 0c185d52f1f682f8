//! Who is asking, and what they may use.
//!
//! [`oidc`] checks the tokens of the company's issuer, [`oauth`] and [`login`] get tokens for
//! servers, and [`filter`] decides on each item of an approved server. Without the feature `cedar`,
//! a policy that has Cedar text allows nothing.

mod challenge;
pub mod filter;
pub mod login;
pub mod oauth;
pub mod oidc;
mod web;

pub use self::web::Error;
