//! This machine's clock and random numbers.

use consent_proof::Time;

/// This machine's time.
pub fn now() -> Time {
    std::time::SystemTime::now().into()
}

/// Bytes from the system's generator.
#[expect(
    clippy::expect_used,
    reason = "without randomness nothing can be done safely"
)]
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system's random generator");
    bytes
}
