//! The two requests that signing needs of an SSH agent.

use std::io::{self, Read as _, Write as _};

use consent_core::key::{PublicKey, Signature};

const LIST_KEYS: u8 = 11;
const SIGN: u8 = 13;
const MAX_REPLY: u64 = 1 << 20;

/// Whether there is an agent, and it has `key`.
pub(super) fn holds(key: &PublicKey) -> bool {
    let wanted = sized(&key.ssh_blob());
    exchange(&[LIST_KEYS]).is_ok_and(|list| list.windows(wanted.len()).any(|at| at == wanted))
}

pub(super) fn sign(key: &PublicKey, input: &[u8]) -> io::Result<Signature> {
    let no_flags = [0; 4];
    let request = [
        &[SIGN][..],
        &sized(&key.ssh_blob()),
        &sized(input),
        &no_flags,
    ]
    .concat();
    // A signature ends the reply, and checking it says more than parsing the rest would.
    let signature = exchange(&request)?.last_chunk().copied().map(Signature);
    signature
        .filter(|signature| key.signed(input, signature))
        .ok_or_else(|| io::Error::other("ssh-agent refused to sign; confirm when it asks"))
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// There is no timeout, as the agent may be waiting for its user to confirm.
fn exchange(request: &[u8]) -> io::Result<Vec<u8>> {
    let mut agent = consent_platform::ssh_agent()?;
    agent.write_all(&sized(request))?;
    let (mut length, mut reply) = ([0; 4], Vec::new());
    agent.read_exact(&mut length)?;
    let length = u64::from(u32::from_be_bytes(length));
    agent.take(length.min(MAX_REPLY)).read_to_end(&mut reply)?;
    Ok(reply)
}
