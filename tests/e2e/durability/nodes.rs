//! Several nodes on one PostgreSQL.

use std::{env, fs, process::Command, thread, time::Duration};

use consent_proof::statement::{Body, Erase, Revoke};
use consent_server::store::Folder;

use super::{Promises, Site, is_ready, size_at, witnesses::cosigning_mirror};
use crate::support::{
    Run, Service, address, eventually,
    postgres::{self, Cluster},
    weather,
};

/// A node's address and folder, which outlive its process.
struct Node<'a> {
    site: &'a Site,
    database: String,
    address: String,
    data: String,
}

impl<'a> Node<'a> {
    /// The first node, at the site's own address and folder.
    fn first(site: &'a Site, cluster: &Cluster) -> Self {
        let data = site.user.data().display().to_string();
        Self {
            site,
            database: cluster.url(),
            address: site.address.clone(),
            data,
        }
    }

    /// Another, with a folder that holds the key alone.
    fn another(&self) -> Self {
        let (address, database) = (address(), self.database.clone());
        let data = self.site.path(&address);
        let key = fs::read(Folder::new(&self.data).key()).unwrap();
        consent_ledger::files::replace(&Folder::new(&data).key(), &key).unwrap();
        Self {
            site: self.site,
            database,
            address,
            data,
        }
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn try_start(&self) -> Result<Service, Run> {
        let mut command =
            self.site
                .user
                .command(&["serve", "--listen", &self.address, "--data", &self.data]);
        if self.address != self.site.address {
            command.env("CONSENT_HOME", format!("{}-home", self.data));
        }
        Service::try_start(command.env("CONSENT_DATABASE_URL", &self.database))
    }

    #[track_caller]
    fn start(&self) -> Service {
        self.try_start()
            .unwrap_or_else(|run| panic!("{}", run.text()))
    }

    #[track_caller]
    fn refusal(&self) -> Run {
        self.try_start()
            .err()
            .unwrap()
            .exits(1)
            .never_says("hunter2")
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_suite_passes_on_postgresql_too() {
    let cluster = Cluster::new();
    let mut suite = Command::new(env::current_exe().unwrap());
    suite.args([
        "approvals::",
        "statements::",
        "embedding::",
        "team::",
        "lock::",
        "guard::decisions::",
        "trail::console::",
        "trail::past::",
    ]);
    let run = Run::of(suite.env("CONSENT_TEST_DATABASE", cluster.url())).exits(0);
    println!(
        "{}",
        run.stdout.lines().rfind(|line| !line.is_empty()).unwrap()
    );
    let ledgers = postgres::sql(
        &cluster.url(),
        "SELECT count(*) FROM pg_tables WHERE tablename = 'consent_entries'",
    );
    assert!(ledgers.trim().parse::<u32>().unwrap() > 20);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_nodes_lose_nothing_while_they_are_killed_and_postgresql_crashes() {
    let (site, cluster) = (Site::new(), Cluster::new());
    let first = Node::first(&site, &cluster);
    let mut running = vec![Some(first.start())];
    site.user.approve_lab("weather", weather("Weather."));
    let nodes = [first.another(), first.another()];
    let nodes = [&first, &nodes[0], &nodes[1]];
    running.extend(nodes[1..].iter().map(|node| Some(node.start())));
    let (promises, urls) = (Promises::new(&site.user), nodes.map(Node::url));
    let more_writes = || {
        let before = promises.len();
        eventually("more is written", || promises.len() > before + 40);
    };
    promises.under_load(&[urls.clone(), urls.clone()].concat(), || {
        for round in 0..6 {
            more_writes();
            running[round % 3] = None;
            site.check_at(&urls.join(",")).exits(0);
            running[round % 3] = Some(nodes[round % 3].start());
            if round % 3 == 1 {
                cluster.crash();
                cluster.start();
            }
            urls.iter()
                .for_each(|url| assert_ne!(site.check_at(url).code, Some(5)));
        }
        more_writes();
    });

    eventually("every node is ready", || {
        urls.iter().all(|url| is_ready(url))
    });
    site.revoke().exits(0);
    let size = size_at(&urls[0]);
    eventually("every node has it all", || {
        urls.iter().all(|url| size_at(url) == size)
    });
    for (node, service) in nodes.iter().zip(running) {
        service.unwrap().stop().exits(0).never_says("hunter2");
        promises.assert_kept(&site.user, &node.data);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_one_node_decides_binds_the_others_within_a_second() {
    let (site, cluster) = (Site::new(), Cluster::new());
    let first = Node::first(&site, &cluster);
    let _first = first.start();
    site.user.approve_lab("weather", weather("Weather."));
    let others = [first.another(), first.another()];
    let (_others, promises) = (
        others.each_ref().map(Node::start),
        Promises::new(&site.user),
    );

    // These clients have seen nothing of it, so only the nodes' own following can tell them.
    let (name, clients) = (
        "weather".parse().unwrap(),
        others.each_ref().map(|node| site.client_at(&node.url())),
    );
    let standings = clients
        .each_ref()
        .map(|client| client.lookup(&name).unwrap());
    let revoke = |url: &str| {
        let revoke = Revoke {
            digest: None,
            reason: String::new(),
            server: name.clone(),
        };
        promises.send(url, Body::Revoke(revoke), None).unwrap()
    };
    assert_eq!(revoke(&first.url()).status, 200);
    thread::scope(|threads| {
        for (client, standing) in clients.iter().zip(&standings) {
            threads.spawn(move || assert!(client.watch(standing).unwrap().approvals().is_empty()));
        }
    });

    // The rules meet the state that an append really follows, however far behind its node is.
    site.user
        .on_lab(
            "weather",
            &[
                "approve",
                "--yes",
                "--expect",
                &standings[0].approvals()[0].digest().to_string(),
            ],
        )
        .exits(0);
    let statuses = thread::scope(|threads| {
        let racing = [&first, &others[0], &others[1]]
            .map(|node| threads.spawn(|| revoke(&node.url()).status));
        racing.map(|thread| thread.join().unwrap())
    });
    assert_eq!(
        statuses
            .iter()
            .map(|status| u32::from(*status))
            .sum::<u32>(),
        200 + 409 + 409
    );

    let (digest, _) = promises.request(&others[0].url());
    let stored = |node: &Node| Folder::new(&node.data).subject(digest).exists();
    eventually("the subject reaches another node", || stored(&first));
    promises.send(
        &others[1].url(),
        Body::Erase(Erase {
            digest,
            reason: String::new(),
        }),
        None,
    );
    eventually("it is erased everywhere", || {
        !stored(&first) && !others.iter().any(stored)
    });
    assert_eq!(
        postgres::sql(&cluster.url(), "SELECT count(*) FROM consent_subjects"),
        "1\n"
    );

    let (_mirror, policy) = cosigning_mirror(&site, &address());
    site.set_policy(&policy).exits(0);
    others
        .iter()
        .for_each(|node| _ = site.check_at(&node.url()).exits(4));
    site.verify();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_signs_nothing_without_a_database_that_keeps_its_commits() {
    let (site, cluster) = (Site::new(), Cluster::new());
    let node = Node::first(&site, &cluster);
    let service = node.start();
    site.user.approve_lab("weather", weather("Weather."));
    let (promises, url) = (Promises::new(&site.user), node.url());
    let time = || site.user.client().sync().unwrap().head().time;

    cluster.crash();
    eventually("it is not ready", || !is_ready(&url));
    let then = time();
    promises.load(&url).unwrap().is_problem(503, "the database");
    thread::sleep(Duration::from_millis(1500));
    assert_eq!(time(), then);
    site.check().exits(0);
    cluster.start();
    eventually("it signs again", || is_ready(&url) && time() > then);

    for setting in ["fsync", "synchronous_commit", "full_page_writes"] {
        cluster.set(&format!("{setting} = off"));
        cluster.reload();
        eventually("it is not ready", || !is_ready(&url));
        promises
            .load(&url)
            .unwrap()
            .is_problem(503, &format!("{setting} is off"));
        node.another().refusal().says(&format!("{setting} is off"));
        cluster.set(&format!("{setting} = on"));
        cluster.reload();
        eventually("it is ready", || is_ready(&url));
    }
    postgres::sql(&cluster.url(), "ALTER TABLE consent_subjects SET UNLOGGED");
    node.another().refusal().says("is unlogged");
    service.stop().exits(0);
    promises.assert_kept(&site.user, &node.data);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_to_the_database_is_verified() {
    let (site, cluster) = (Site::new(), Cluster::new());
    let mut node = Node::first(&site, &cluster);
    node.database = format!("{}?sslmode=require", cluster.url());
    node.refusal().says("TLS");

    let own = rcgen::generate_simple_self_signed([cluster.host().to_owned()]).unwrap();
    let write = |name: &str, text: String| {
        consent_ledger::files::replace(&cluster.data().join(name), text.as_bytes()).unwrap()
    };
    write("server.crt", own.cert.pem());
    write("server.key", own.signing_key.serialize_pem());
    write("pg_hba.conf", "hostssl all all all trust\n".into());
    cluster.set("ssl = on");
    cluster.crash();
    cluster.start();
    node.refusal().says("certificate");
    node.database = format!(
        "{}?sslmode=verify-full&sslrootcert={}",
        cluster.url(),
        cluster.data().join("server.crt").display()
    );
    let _service = node.start();
    site.user.approve_lab("weather", weather("Weather."));
    site.verify();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_moves_into_postgresql_and_out_again_and_never_has_two_truths() {
    let ((site, service), cluster) = (Site::with_approval(), Cluster::new());
    let (node, promises, database) = (
        Node::first(&site, &cluster),
        Promises::new(&site.user),
        cluster.url(),
    );
    let move_to = |place, data: &str| {
        site.user.run(&[
            "move",
            "--to",
            place,
            "--data",
            data,
            "--database-url",
            &database,
            "--yes",
        ])
    };
    move_to("database", &node.data).exits(1).says("is using");
    service.stop().exits(0);
    node.refusal().says("consent move");
    move_to("database", &node.data).exits(0).says("2 entries");
    Service::try_start(&mut site.command(&[]))
        .err()
        .unwrap()
        .exits(1)
        .says("--database-url");

    let second = node.another();
    let running = second.start();
    site.check_at(&running.url).exits(0);
    promises.request(&running.url);
    move_to("folder", &node.data).exits(0).says("3 entries");
    promises
        .load(&running.url)
        .unwrap()
        .is_problem(503, "moved out");
    site.check_at(&running.url).exits(1).says("moved out");

    let service = site.serve(&[]);
    site.revoke().exits(0);
    service.stop().exits(0);
    promises.assert_kept(&site.user, &node.data);
    move_to("database", &node.data).exits(0).says("4 entries");
    eventually("the other node is back", || {
        site.check_at(&running.url).code == Some(4)
    });
    Run::of(
        site.user
            .command(&["verify"])
            .env("CONSENT_LEDGER", &running.url),
    )
    .exits(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_was_restored_stops_every_node_until_it_is_brought_up_to_date() {
    let (site, cluster) = (Site::new(), Cluster::new());
    let (node, database, dump) = (
        Node::first(&site, &cluster),
        cluster.url(),
        site.path("dump"),
    );
    let service = node.start();
    site.user.approve_lab("weather", weather("Weather."));
    Run::of(postgres::program("pg_dump").args(["--clean", "-f", &dump, &database])).exits(0);
    let promises = Promises::new(&site.user);
    promises.request(&service.url);
    site.revoke().exits(0);
    Run::of(postgres::program("psql").args(["-X1", "-f", &dump, &database])).exits(0);

    eventually("the node knows", || {
        site.check()
            .text()
            .contains("lacks entries that this node has")
    });
    let fresh = node.another().start();
    site.as_a_stranger(|| site.check_at(&fresh.url).exits(1).says("stopped signing"));
    promises
        .load(&fresh.url)
        .unwrap()
        .is_problem(503, "stopped signing");

    site.user
        .run(&[
            "restore",
            "--from",
            &node.data,
            "--database-url",
            &database,
            "--yes",
        ])
        .exits(0)
        .says("4 entries");
    eventually("both are ready", || {
        is_ready(&service.url) && is_ready(&fresh.url)
    });
    site.check_at(&fresh.url).exits(4);
    service.stop().exits(0);
    promises.assert_kept(&site.user, &node.data);
}
