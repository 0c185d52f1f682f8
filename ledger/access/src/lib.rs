//! Who is asking: [`oidc`] checks the tokens of the company's issuer, and [`oauth`] and [`login`] get
//! tokens for servers.

pub mod challenge;
pub mod discovery;
pub mod login;
pub mod oauth;
pub mod oidc;
pub mod redirect;
mod web;

pub use self::web::Error;
