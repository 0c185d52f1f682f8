//! Who is asking: [`oidc`] checks the tokens of the company's issuer, and [`oauth`] and [`login`] get
//! tokens for servers.

mod challenge;
pub mod login;
pub mod oauth;
pub mod oidc;
mod web;

pub use self::web::Error;
