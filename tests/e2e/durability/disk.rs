//! A disk that is full, and one that flips bits.

use std::{fs, io::Write as _, path::Path};

use consent_server::store::Folder;

use super::{Promises, Site, copy, is_ready};
use crate::support::{Service, eventually, files_under, http::Reply, weather};

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_refuses_writes_clearly_serves_lookups_and_recovers() {
    let site = Site::new();
    let (url, disk) = (site.url(), site.path("disk"));
    fs::create_dir(&disk).unwrap();
    let script = r#"mount -t tmpfs -o size=4m disk "$1" && exec consent serve --listen "$2" --data "$1/data""#;
    let mut command = site.user.program("unshare");
    let service = Service::start(command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        &disk,
        &site.address,
    ]));
    site.user.approve_lab("weather", weather("Weather."));
    let (promises, inside) = (
        Promises::new(&site.user),
        format!("/proc/{}/root{disk}", service.id()),
    );

    let mut filler = fs::File::create(format!("{inside}/filler")).unwrap();
    let mut refusal_of = |write: &dyn Fn() -> Option<Reply>| {
        let refusal = (0..1000).find_map(|_| {
            while filler.write_all(&[0; 4096]).is_ok() {}
            write().filter(|reply| reply.status != 200)
        });
        refusal.unwrap()
    };
    refusal_of(&|| promises.load(&url)).is_problem(503, "No space left");
    refusal_of(&|| promises.request(&url).1).is_problem(503, "space");
    let time = || site.user.client().sync().unwrap().head().time;
    let then = time();
    eventually("it signs a fresh head", || time() > then);
    site.check().exits(0);
    assert!(is_ready(&url));

    filler.set_len(0).unwrap();
    assert_eq!(promises.request(&url).1.unwrap().status, 200);
    site.revoke().exits(0);
    site.check().exits(4);
    promises.assert_kept(&site.user, format!("{inside}/data"));
    service.stop().exits(0);
}

/// A stopped ledger with several segments and a saved state, which approves one server and has
/// revoked another.
fn stopped_ledger() -> Site {
    let site = Site::new();
    let service = site.serve(&["--segment-bytes", "1500"]);
    site.user.write("kept.json", weather("Kept."));
    site.user
        .agree(&["approve", "kept", "--snapshot", "kept.json"])
        .exits(0);
    site.user.approve_lab("weather", weather("Weather."));
    site.revoke().exits(0);
    eventually("the state is saved", || {
        site.user.data().join("state").exists()
    });
    service.stop().exits(0);
    site
}

fn flip(file: &Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 1 << (at % 8);
    fs::write(file, bytes).unwrap();
}

#[test]
#[ignore = "slow"]
fn any_flipped_byte_of_the_log_the_head_the_key_or_the_state_refuses_the_start_or_is_harmless() {
    let (site, scratch) = (stopped_ledger(), tempfile::tempdir_in("/dev/shm").unwrap());
    let data = scratch.path().join("data");
    copy(site.user.data(), &data);
    let open = || {
        let service = consent_server::Service::open(Folder::new(&data), None).ok()?;
        let mut state = Vec::new();
        service.state().save(&mut state);
        Some(state)
    };
    let (whole, mut refusals) = (open().unwrap(), 0);
    for file in [
        files_under(&data.join("log")),
        vec![data.join("key"), data.join("state")],
    ]
    .concat()
    {
        for at in 0..fs::metadata(&file).unwrap().len() as usize {
            flip(&file, at);
            match open() {
                Some(state) => assert!(state == whole, "byte {at} of {}", file.display()),
                None => refusals += 1,
            }
            flip(&file, at);
        }
    }
    assert!(refusals > 3000 && open() == Some(whole));
    site.user
        .run(&["verify", "--from", data.to_str().unwrap()])
        .exits(0);
}

#[test]
#[ignore = "slow"]
fn a_flipped_byte_in_any_file_never_changes_a_verdict_or_drops_a_record() {
    let (site, mut random) = (stopped_ledger(), fastrand::Rng::with_seed(9));
    let data = site.user.data();
    copy(&data, site.path("whole"));
    for file in files_under(&data) {
        for _ in 0..3 {
            copy(site.path("whole"), &data);
            _ = fs::remove_dir_all(site.user.consent_home().join("cache"));
            let length = fs::metadata(&file).unwrap().len() as usize;
            if length == 0 {
                break;
            }
            flip(&file, random.usize(..length));
            let _service = match Service::try_start(&mut site.command(&[])) {
                Ok(service) => service,
                Err(refusal) => {
                    assert!(matches!(refusal.says("error: ").code, Some(1 | 5)));
                    continue;
                }
            };
            let verdicts = [
                site.user
                    .run(&["check", "kept", "--snapshot", "kept.json"])
                    .code,
                site.check().code,
            ];
            let audit = site.user.run(&["verify"]).code;
            let is_harmless = verdicts == [Some(0), Some(4)] && audit == Some(0);
            let is_reported = audit == Some(5) && matches!(verdicts, [Some(0 | 5), Some(4 | 5)]);
            assert!(
                is_harmless || is_reported,
                "{}: {verdicts:?}, {audit:?}",
                file.display()
            );
            assert_eq!(site.user.log(&["--server", "weather"]).len(), 2);
        }
    }
}
