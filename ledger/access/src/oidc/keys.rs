//! An issuer's public keys (RFC 7517), and the signatures that they check (RFC 7518).

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::signature::{self as ring_signature, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct KeySet {
    pub keys: Vec<Key>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Key {
    pub kid: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    alg: Option<String>,
    kty: String,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl Key {
    /// Whether this key made `signature`. No algorithm without a private key is known here.
    pub fn signed(&self, algorithm: &str, input: &[u8], signature: &[u8]) -> bool {
        use ring_signature as r;
        if self
            .purpose
            .as_ref()
            .is_some_and(|purpose| purpose != "sig")
            || self.alg.as_ref().is_some_and(|only| only != algorithm)
        {
            return false;
        }
        let bytes = |part: &str| {
            BASE64
                .decode(part.trim_end_matches('='))
                .unwrap_or_default()
        };
        let rsa = |scheme| {
            let [n, e] = [&self.n, &self.e]
                .map(|part| Vec::from_iter(bytes(part).into_iter().skip_while(|&byte| byte == 0)));
            RsaPublicKeyComponents { n, e }.verify(scheme, input, signature)
        };
        let curve = |scheme: &'static dyn r::VerificationAlgorithm, prefix: &[u8]| {
            let point = [prefix, &bytes(&self.x), &bytes(&self.y)].concat();
            UnparsedPublicKey::new(scheme, point).verify(input, signature)
        };
        let checked = match (algorithm, &*self.kty, &*self.crv) {
            ("RS256", "RSA", _) => rsa(&r::RSA_PKCS1_2048_8192_SHA256),
            ("RS384", "RSA", _) => rsa(&r::RSA_PKCS1_2048_8192_SHA384),
            ("RS512", "RSA", _) => rsa(&r::RSA_PKCS1_2048_8192_SHA512),
            ("PS256", "RSA", _) => rsa(&r::RSA_PSS_2048_8192_SHA256),
            ("PS384", "RSA", _) => rsa(&r::RSA_PSS_2048_8192_SHA384),
            ("PS512", "RSA", _) => rsa(&r::RSA_PSS_2048_8192_SHA512),
            ("ES256", "EC", "P-256") => curve(&r::ECDSA_P256_SHA256_FIXED, &[4]),
            ("ES384", "EC", "P-384") => curve(&r::ECDSA_P384_SHA384_FIXED, &[4]),
            ("EdDSA" | "Ed25519", "OKP", "Ed25519") => curve(&r::ED25519, &[]),
            _ => return false,
        };
        checked.is_ok()
    }
}
