//! Which server a report is about, whatever a config calls it, and on which machine.

use consent_proof::statement::Sighting;
use consent_verdict::subject::launch::LiveLaunch;

/// The sighting of `launch` on this machine. It holds none of the launch's values.
pub fn sighting(launch: &LiveLaunch) -> Option<Sighting> {
    let host = whoami::hostname().ok().and_then(|name| name.parse().ok());
    Some(Sighting {
        device: host.or_else(|| "unknown".parse().ok())?,
        identity: launch.identity(),
        version: launch
            .package
            .as_ref()
            .and_then(|package| package.version.clone()),
    })
}
