//! Decisions signed with a hardware key. The authenticator here is a key in memory.

use std::fs::File;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use consent_proof::{
    Digest,
    key::{NAMESPACE, PublicKey, Signature, SigningKey},
    statement::{Signed, Statement},
};
use serde_json::json;

use crate::support::{Run, User, archive::body};

const ALGORITHM: &str = "sk-ssh-ed25519@openssh.com";
const TOUCHED: u8 = 1;

struct Authenticator(SigningKey, &'static str);

impl Authenticator {
    fn new(application: &'static str) -> Self {
        Self(SigningKey::from_bytes(&[7; 32]), application)
    }

    fn key(&self) -> PublicKey {
        let point = PublicKey::of(&self.0).bytes();
        let strings = [ALGORITHM.as_bytes(), &point, self.1.as_bytes()];
        let blob = strings.map(|it| [&(it.len() as u32).to_be_bytes(), it].concat());
        format!("{ALGORITHM} {}", BASE64_STANDARD.encode(blob.concat()))
            .parse()
            .unwrap()
    }

    fn sign(&self, statement: Statement, flags: u8) -> Signed {
        let state = [flags, 0, 0, 1, 9];
        let (application, message) = (Digest::of(self.1), Digest::of(statement.signing_input()));
        let proper = Signature::new(&self.0, &[&application.0[..], &state, &message.0].concat());
        Signed {
            key: self.key(),
            signature: Signature {
                authenticator: Some(state),
                ..proper
            },
            statement,
        }
    }
}

#[test]
fn a_hardware_key_decides_only_when_it_is_touched() {
    let (admin, _service) = User::with_ledger();
    let (token, client) = (Authenticator::new("ssh:work"), admin.client());
    let key = token.key().to_string();
    admin
        .agree(&["key", "add", "admin", &key, "--device"])
        .exits(1)
        .says("only be enrolled for decisions");
    admin.agree(&["key", "add", "admin", &key]).exits(0);
    let previous = client.sync().unwrap().authority().tip();
    let block = client.statement(body(
        json!({ "block": { "previous": previous, "specs": ["npm:bad"] } }),
    ));

    let mut claimed = token.sign(block.clone(), 0);
    client.send(claimed.clone(), None).unwrap_err();
    claimed.signature.authenticator.as_mut().unwrap()[0] = TOUCHED;
    client.send(claimed, None).unwrap_err();
    let bare = Signed {
        key: token.key(),
        ..block.clone().sign(&token.0)
    };
    client.send(bare, None).unwrap_err();
    client.send(token.sign(block, TOUCHED), None).unwrap();
    admin.run(&["verify"]).exits(0);
}

#[test]
#[ignore = "needs ssh-keygen"]
fn openssh_verifies_a_hardware_keys_signature() {
    let (admin, _service) = User::with_ledger();
    for application in ["ssh:", "ssh:work"] {
        let token = Authenticator::new(application);
        let load = body(json!({ "load": { "digest": Digest::ZERO, "server": "s" } }));
        let signed = token.sign(admin.client().statement(load), TOUCHED);
        admin.write("signers", format!("admin {}\n", signed.key));
        admin.write("signature", signed.signature.armored(&signed.key));
        let verify = |message: Vec<u8>| {
            let message = admin.write("message", String::from_utf8(message).unwrap());
            let mut command = admin.program("ssh-keygen");
            command.args([
                "-Y",
                "verify",
                "-f",
                "signers",
                "-I",
                "admin",
                "-n",
                NAMESPACE,
                "-s",
                "signature",
            ]);
            Run::of(command.stdin(File::open(message).unwrap()))
        };
        verify(signed.statement.bytes()).exits(0).says("ED25519-SK");
        verify(b"another".into()).exits(255);
    }
}
