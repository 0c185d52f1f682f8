//! A disk that is full, and one that flips bits.

use std::{fs, io::Write as _, path::Path};

use super::{Promises, Site, copy, is_ready};
use crate::support::{Run, Service, eventually, files_under, http::Reply, weather};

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
    refusal_of(&|| promises.load(&url)).is_problem(503, "disk is full");
    refusal_of(&|| promises.request(&url).1).is_problem(503, "disk is full");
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

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_takes_what_takes_trust_away_also_after_a_restart() {
    let site = Site::new();
    let disk = SmallDisk::new(&site);
    let data = format!("{}/data", disk.path);
    let service = site.serve(&["--data", &data]);
    let (admin, url) = (&site.user, site.url());
    let names = Vec::from_iter((0..16).map(|n| format!("s{n}")));
    admin.write("s.json", weather("Weather."));
    for name in &names {
        admin
            .agree(&["approve", name, "--snapshot", "s.json"])
            .exits(0);
    }
    let (bob, ann) = (admin.invite("bob"), admin.invite("ann"));
    let promises = Promises::new(admin);
    promises.request(&url);
    let asked = admin.client().lookup(&"server-0".parse().unwrap()).unwrap();
    let request = asked.server().requests[0].id.to_string();
    // With this reason, the revocations need several new blocks.
    let reason = "x".repeat(900);
    let fill = || {
        let mut replies = (0..100).map(|_| {
            disk.fill();
            promises.load(&url).unwrap()
        });
        replies
            .find(|reply| reply.status != 200)
            .unwrap()
            .is_problem(503, "disk is full");
    };
    let revoke = |names: &[String]| {
        for name in names {
            disk.fill();
            admin.agree(&["revoke", name, "--reason", &reason]).exits(0);
            admin.run(&["check", name, "--snapshot", "s.json"]).exits(4);
        }
    };

    fill();
    promises.under_load(std::slice::from_ref(&url), || revoke(&names[..8]));
    service.stop().exits(0);
    disk.fill();
    let service = site.serve(&["--data", &data]);
    fill();
    revoke(&names[8..]);
    admin
        .agree(&["deny", &request, "--reason", &reason])
        .exits(0);
    admin
        .agree(&[
            "key",
            "revoke",
            "ann",
            &ann.client().caller().key.to_string(),
            "--reason",
            &reason,
        ])
        .exits(0);
    admin.agree(&["remove", "bob"]).exits(0);
    assert!(bob.client().sync().is_err() && ann.client().sync().is_err());
    fill();
    admin.write("t.json", weather("Other."));
    admin
        .agree(&["approve", "t", "--snapshot", "t.json"])
        .exits(1)
        .says("disk is full");

    disk.empty();
    admin
        .agree(&["approve", "t", "--snapshot", "t.json"])
        .exits(0);
    service.stop().exits(0);
    promises.assert_kept(admin, &data);
}

/// A real file system of 4 MiB, in a mount namespace that lasts as long as this does.
pub(super) struct SmallDisk {
    _holder: Service,
    /// The way to it from outside that namespace.
    pub(super) path: String,
}

impl SmallDisk {
    pub(super) fn new(site: &Site) -> Self {
        let mount = site.path("disk");
        fs::create_dir(&mount).unwrap();
        let script = r#"mount -t tmpfs -o size=4m disk "$1" && echo "listening on nothing" && exec sleep 600"#;
        let mut command = site.user.program("unshare");
        let holder = Service::start(command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            script,
            "sh",
            &mount,
        ]));
        let path = format!("/proc/{}/root{mount}", holder.id());
        Self {
            _holder: holder,
            path,
        }
    }

    pub(super) fn fill(&self) {
        let mut filler = fs::File::options()
            .create(true)
            .append(true)
            .open(format!("{}/filler", self.path))
            .unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
    }

    pub(super) fn empty(&self) {
        fs::remove_file(format!("{}/filler", self.path)).unwrap();
    }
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
        let service = super::open_here(&data).ok()?;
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

#[test]
#[ignore = "needs a mount namespace"]
fn a_client_with_a_full_home_works_or_names_the_cause() {
    let (site, _service) = Site::with_approval();
    let (user, disk) = (&site.user, SmallDisk::new(&site));
    let (home, new_home) = (format!("{}/home", disk.path), format!("{}/new", disk.path));
    let run_in = |home: &str, args: &[&str]| Run::of(user.command(args).env("CONSENT_HOME", home));
    run_in(&home, &["join", &user.ticket(&["rita"])]).exits(0);
    user.agree(&[
        "role",
        "grant",
        "rita",
        "reviewer",
        "--insecure-machine-key",
    ])
    .exits(0);
    user.write("s.json", weather("Sunny."));
    user.write("t.json", weather("Rainy."));
    disk.fill();

    for (line, code) in [
        ("approve s --snapshot s.json --yes", 0),
        ("check s --snapshot s.json", 0),
        ("revoke s --reason test --yes", 0),
        ("check s --snapshot s.json", 4),
        ("request t --snapshot t.json --yes", 0),
        ("pending", 0),
        ("status", 0),
        ("log", 0),
        ("verify", 0),
    ] {
        run_in(&home, &Vec::from_iter(line.split(' '))).exits(code);
    }

    // A key that cannot be stored must not spend the invite.
    let ticket = user.ticket(&["bob"]);
    run_in(&new_home, &["join", &ticket])
        .exits(1)
        .says("disk is full");
    disk.empty();
    run_in(&new_home, &["join", &ticket]).exits(0);
}
