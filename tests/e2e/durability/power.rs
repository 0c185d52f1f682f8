//! Power cuts. The real service's calls are recorded, and a model of a disk then keeps, drops or
//! tears whatever had not been synced at some moment.

use std::{collections::BTreeMap, fs, path::Path};

use consent_proof::{
    Digest,
    audit::Audit,
    lookup::Receipt,
    statement::{Body, Erase},
};
use consent_server::{
    StoreError,
    store::{Folder, Scan},
};
use fastrand::Rng;

use super::{Promises, Site, assert_promises_in, entries, with_shim};
use crate::support::{Service, files_under};

const SECTOR: usize = 512;

/// A name that is set, or removed. The changes of one call are kept or lost together.
type Naming = Vec<(String, Option<usize>)>;

/// A file or a folder. Syncing a file does not make its name durable.
#[derive(Clone, Default)]
struct Inode {
    is_folder: bool,
    bytes: Vec<u8>,
    synced_bytes: Vec<u8>,
    namings: Vec<Naming>,
    synced_namings: usize,
}

impl Inode {
    /// Its names, with each unsynced change that `keeps` says yes to.
    fn names(&self, mut keeps: impl FnMut() -> bool) -> BTreeMap<&str, usize> {
        let kept = self
            .namings
            .iter()
            .enumerate()
            .filter(|(at, _)| *at < self.synced_namings || keeps());
        let names = BTreeMap::from_iter(
            kept.flat_map(|(_, naming)| naming)
                .map(|(name, inode)| (&**name, *inode)),
        );
        names
            .into_iter()
            .filter_map(|(name, inode)| Some((name, inode?)))
            .collect()
    }

    fn bytes_after_cut(&self, random: &mut Rng, odds: f32) -> Vec<u8> {
        let (old, new) = (self.synced_bytes.len(), self.bytes.len());
        let between = random.usize(old.min(new)..=old.max(new));
        let is_torn = odds > 0.0 && odds < 1.0 && random.bool();
        let mut bytes = self.synced_bytes.clone();
        bytes.resize(
            if is_torn {
                between
            } else if random.f32() < odds {
                new
            } else {
                old
            },
            0,
        );
        for (sector, written) in bytes.chunks_mut(SECTOR).zip(self.bytes.chunks(SECTOR)) {
            if random.f32() < odds {
                sector
                    .iter_mut()
                    .zip(written)
                    .for_each(|(byte, new)| *byte = *new);
            }
        }
        bytes
    }
}

struct Disk {
    inodes: Vec<Inode>,
    receipts: Vec<Receipt>,
}

impl Disk {
    fn find(&self, path: &str) -> Option<usize> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        names.try_fold(0, |folder, name| {
            self.inodes[folder].names(|| true).get(name).copied()
        })
    }

    fn name(&mut self, changes: &[(&str, Option<usize>)]) {
        let (folder, _) = changes[0].0.rsplit_once('/').unwrap();
        let within = |path: &str| path.strip_prefix(&format!("{folder}/")).unwrap().to_owned();
        let folder = self.find(folder).unwrap();
        self.inodes[folder].namings.push(
            changes
                .iter()
                .map(|(path, inode)| (within(path), *inode))
                .collect(),
        );
    }

    fn apply(&mut self, line: &str) {
        let words = Vec::from_iter(line.split(' '));
        let (path, found) = (words[1], self.find(words[1]));
        let bytes = || {
            Vec::from_iter(
                words[3]
                    .as_bytes()
                    .chunks(2)
                    .map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap()),
            )
        };
        match (words[0], found) {
            ("create" | "mkdir", Some(_)) => {}
            (call @ ("create" | "mkdir"), None) => {
                self.inodes.push(Inode {
                    is_folder: call == "mkdir",
                    ..Inode::default()
                });
                self.name(&[(path, Some(self.inodes.len() - 1))]);
            }
            ("rename", Some(_)) => self.name(&[(path, None), (words[2], found)]),
            ("remove", Some(_)) => self.name(&[(path, None)]),
            ("truncate", Some(file)) => {
                self.inodes[file].bytes.resize(words[2].parse().unwrap(), 0)
            }
            ("write", Some(file)) => {
                let (start, new, file) = (
                    words[2].parse::<usize>().unwrap(),
                    bytes(),
                    &mut self.inodes[file].bytes,
                );
                file.resize(file.len().max(start + new.len()), 0);
                file[start..start + new.len()].copy_from_slice(&new);
            }
            ("sync", Some(inode)) => {
                let inode = &mut self.inodes[inode];
                (inode.synced_bytes, inode.synced_namings) =
                    (inode.bytes.clone(), inode.namings.len());
            }
            ("send", _) => {
                let text = String::from_utf8_lossy(&bytes()).into_owned();
                let body = text.rsplit("\r\n\r\n").next().unwrap();
                self.receipts.extend(serde_json::from_str::<Receipt>(body));
            }
            _ => panic!("the model cannot follow `{line}`"),
        }
    }

    /// Writes what a cut leaves, if each unsynced change survives by `odds`.
    fn cut(&self, inode: usize, path: &Path, random: &mut Rng, odds: f32) {
        let inode = &self.inodes[inode];
        if !inode.is_folder {
            return fs::write(path, inode.bytes_after_cut(random, odds)).unwrap();
        }
        fs::create_dir(path).unwrap();
        for (name, child) in inode.names(|| random.f32() < odds) {
            self.cut(child, &path.join(name), random, odds);
        }
    }
}

/// Founds a ledger, and takes it through appends, subjects, rolls, an erasure, a kill and a stop.
fn record(site: &Site) -> (String, Digest) {
    let mut command = with_shim(site.command(&["--segment-bytes", "3000"]));
    command
        .env("FAULT_DIR", site.user.data())
        .env("FAULT_JOURNAL", site.path("journal"));
    let service = Service::start(&mut command);
    let (promises, url) = (Promises::new(&site.user), site.url());
    let (erased, _) = promises.request(&url);
    let some_writes = || {
        std::thread::scope(|threads| {
            threads.spawn(|| promises.request(&url));
            (0..4).for_each(|_| _ = threads.spawn(|| promises.load(&url)));
        })
    };
    some_writes();
    drop(service);
    let service = Service::start(&mut command);
    promises.send(
        &url,
        Body::Erase(Erase {
            digest: erased,
            reason: String::new(),
        }),
        None,
    );
    some_writes();
    service.stop().exits(0);
    assert_eq!(promises.len(), 12);
    (fs::read_to_string(site.path("journal")).unwrap(), erased)
}

fn assert_recovers(data: &Path, ledger: Digest, receipts: &[Receipt], erased: Digest) {
    let folder = Folder::new(data);
    match super::open_here(data) {
        Err(StoreError::Missing(_))
            if receipts.is_empty() && !folder.has_log() && !folder.key().exists() =>
        {
            return;
        }
        other => drop(other.unwrap()),
    }
    let mut audit = Audit::new(ledger);
    for frame in Scan::new(&folder.log()).unwrap() {
        let (entry, statement) = frame.unwrap().authenticate().unwrap();
        audit.step(&entry, &statement).unwrap();
        assert!(!matches!(statement.body, Body::Erase(_)) || !folder.subject(erased).exists());
    }
    for (_, digest) in audit.subjects() {
        assert_eq!(
            Digest::of(fs::read(folder.subject(digest)).unwrap()),
            digest
        );
    }
    assert_promises_in(&entries(data), receipts);
}

fn survives(cuts: usize) {
    let site = Site::new();
    let ((journal, erased), ledger) = (record(&site), site.user.client().settings().ledger);
    let lines = Vec::from_iter(journal.lines());
    let mut disk = Disk {
        inodes: vec![Inode {
            is_folder: true,
            ..Inode::default()
        }],
        receipts: Vec::new(),
    };
    let (scratch, mut random) = (tempfile::tempdir_in("/dev/shm").unwrap(), Rng::with_seed(9));
    let data = scratch.path().join("data");
    for (at, line) in lines.iter().enumerate() {
        disk.apply(line);
        for cut in at * cuts / lines.len()..(at + 1) * cuts / lines.len() {
            println!("cut {cut}, after {}", line.get(..80).unwrap_or(line));
            disk.cut(0, &data, &mut random, [0.0, 0.5, 0.2, 0.8][cut % 4]);
            assert_recovers(&data, ledger, &disk.receipts, erased);
            fs::remove_dir_all(&data).unwrap();
        }
    }

    // The model missed no call and no answer.
    disk.cut(0, &data, &mut random, 1.0);
    let contents = |root: &Path| {
        let files = files_under(root)
            .into_iter()
            .filter(|file| !file.starts_with(root.join("index")) && !file.ends_with("reserve"));
        Vec::from_iter(files.map(|file| {
            (
                file.strip_prefix(root).unwrap().to_owned(),
                fs::read(&file).unwrap(),
            )
        }))
    };
    assert!(contents(&data) == contents(&site.user.data()));
    assert_eq!(disk.receipts.len(), 12);
}

#[test]
fn nothing_acknowledged_is_lost_in_sixty_power_cuts() {
    survives(60);
}

#[test]
#[ignore = "slow"]
fn nothing_acknowledged_is_lost_in_a_thousand_power_cuts() {
    survives(1000);
}
