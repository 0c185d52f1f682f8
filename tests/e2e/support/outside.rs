//! What `.ci/run` provides to the tests that are marked `ignore`.

use std::{env, fs, path::PathBuf};

/// A path in the folder of public test data.
pub fn data(path: &str) -> PathBuf {
    within("CONSENT_TEST_DATA", path)
}

/// A path in the folder of other people's servers and clients, which run with no network.
pub fn peer(path: &str) -> PathBuf {
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        routes.lines().count() <= 1,
        "run this test under .ci/offline"
    );
    within("CONSENT_TEST_PEERS", path)
}

fn within(variable: &str, path: &str) -> PathBuf {
    let root = env::var_os(variable).unwrap_or_else(|| panic!("set {variable}, as .ci/run does"));
    let path = PathBuf::from(root).join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}
