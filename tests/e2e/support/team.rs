//! A team: its members, their keys and policy, and a private CA.

use std::{fs, path::PathBuf, time::Instant};

use consent_ledger::keyfile;
use consent_proof::key::PublicKey;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Run, User};

impl User {
    /// The string that `invite ARGS...` prints.
    pub fn ticket(&self, args: &[&str]) -> String {
        let run = self.run(&[&["invite"], args].concat()).exits(0);
        run.stdout.trim().into()
    }

    /// A new user, who has joined this admin's ledger as the member `name`.
    pub fn invite(&self, name: &str) -> Self {
        let user = Self::new();
        user.run(&["join", &self.ticket(&[name])]).exits(0);
        user
    }

    /// A new member who has `role`, and decides with the key that joined.
    pub fn appoint(&self, name: &str, role: &str) -> Self {
        let user = self.invite(name);
        self.agree(&["role", "grant", name, role, "--insecure-machine-key"])
            .exits(0);
        user
    }

    pub fn reviewer(&self, name: &str) -> Self {
        self.appoint(name, "reviewer")
    }

    /// Runs a command with `--yes`.
    pub fn agree(&self, args: &[&str]) -> Run {
        self.run(&[args, &["--yes"]].concat())
    }

    /// Votes for the policy keys in `toml`.
    #[track_caller]
    pub fn set_policy(&self, toml: &str) -> Run {
        self.write("policy.toml", toml);
        self.agree(&["policy", "set", "policy.toml"]).exits(0)
    }

    /// Votes for `more` and the shortest `head_age` that this machine can work with as it now is.
    /// A head must not be too old before a command can use it.
    #[track_caller]
    pub fn shorten_head_age(&self, more: &str) {
        let start = Instant::now();
        self.run(&["status"]).exits(0);
        let age = (start.elapsed() * 8).as_secs().clamp(3, 30);
        self.set_policy(&format!("head_age = {age}\n{more}"));
    }

    /// Makes the OpenSSH files `name` and `name.pub` in the project, and returns the latter's path.
    pub fn ssh_key(&self, name: &str) -> String {
        let key = PublicKey::of(&keyfile::create(&self.project().join(name)).unwrap());
        let public = self.write(&format!("{name}.pub"), format!("{key} me@laptop\n"));
        public.display().to_string()
    }

    /// The number of entries in the ledger.
    pub fn entries(&self) -> u64 {
        self.client().sync().unwrap().head().size
    }
}

/// A private certificate authority.
pub struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(DnType::CommonName, "Test CA");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Writes its certificate as `ca.pem` in the project of `user`.
    pub fn give(&self, user: &User) -> PathBuf {
        user.write("ca.pem", self.0.pem())
    }

    /// Writes `cert.pem` and `key.pem` for `hosts` there, and returns the flags that name them.
    pub fn issue(&self, user: &User, hosts: &[&str]) -> [&'static str; 4] {
        let names = Vec::from_iter(hosts.iter().map(|host| host.to_string()));
        self.issue_with(user, CertificateParams::new(names).unwrap())
    }

    pub fn issue_with(&self, user: &User, params: CertificateParams) -> [&'static str; 4] {
        let key = KeyPair::generate().unwrap();
        user.write("cert.pem", params.signed_by(&key, &self.0).unwrap().pem());
        fs::write(user.project().join("key.pem"), key.serialize_pem()).unwrap();
        ["--tls-cert", "cert.pem", "--tls-key", "key.pem"]
    }
}
