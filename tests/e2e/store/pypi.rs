//! What runs for a package of PyPI is what was locked.

use std::fs;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{Desk, answer, append};
use crate::support::files_under;
use crate::support::registry::{DAY, Registry, python_server, tarball};

/// Publishes `srv`, which says its version and that of its dependency `dep`.
pub fn publish(registry: &Registry, version: &str) {
    let code = python_server(&format!("'{version} ' + __import__('dep').who"));
    registry.wheel("srv", version, &code, "Requires-Dist: dep");
}

pub fn publish_dep(registry: &Registry, version: &str, age: u64) {
    let code = format!("who = 'dep {version}'");
    registry.wheel_with(&format!("dep-{version}"), &[("dep.py", &code)], "", age);
}

pub fn stocked() -> (Desk, Registry, crate::support::Service) {
    let (desk, registry, service) = Desk::new();
    publish(&registry, "1.0");
    publish_dep(&registry, "1.0", 30 * DAY);
    (desk, registry, service)
}

pub const FIRST: &str = "1.0 dep 1.0";

#[test]
#[ignore = "needs uv"]
fn neither_a_new_release_nor_a_wheel_added_to_the_approved_one_runs() {
    let (desk, registry, _service) = stocked();
    desk.approve("uvx srv")
        .says(&format!("2 packages from {}/simple", registry.url));
    publish(&registry, "2.0");
    publish_dep(&registry, "2.0", 30 * DAY);
    registry.wheel_with(
        "srv-1.0-1",
        &[("srv.py", &python_server("'added'"))],
        "",
        30 * DAY,
    );
    let mirror = registry.mirror();
    let bob = desk.colleague("bob", &mirror);
    assert_eq!(bob.serves("uvx srv@latest"), FIRST);
    mirror.state().is_down = true;
    assert_eq!(bob.serves("uvx srv==1.0"), FIRST);

    registry.wheel_with("dep-1.0", &[("dep.py", "who = 'replaced'")], "", 30 * DAY);
    let eve = desk.colleague("eve", &registry);
    eve.refuses("uvx srv")
        .exits(1)
        .says("does not have the hash that was locked");
    assert!(eve.installed("__init__.py").is_empty());
}

#[test]
#[ignore = "needs uv"]
fn no_setting_of_uv_changes_what_a_lock_installs() {
    let (desk, registry, _service) = stocked();
    desk.approve("uvx srv");
    publish_dep(&registry, "2.0", 30 * DAY);
    let hash =
        consent_proof::Digest::of(&registry.state().files["/files/dep-2.0-py3-none-any.whl"].0);
    let mut bob = desk.colleague("bob", &registry);
    let file = bob
        .user
        .write("other.txt", format!("dep==2.0 --hash={hash}"));
    bob.export("UV_OVERRIDE", file.display());
    bob.export("UV_EXCLUDE_NEWER", "2001-01-01");
    bob.export("UV_VENV_SEED", "1");
    assert_eq!(bob.serves("uvx srv"), FIRST);

    let eve = desk.colleague("eve", &registry);
    append(
        &eve.user.home().join(".config/uv/uv.toml"),
        "exclude-dependencies = ['dep']",
    );
    eve.refuses("uvx srv").says("uv left out dep");
}

#[test]
#[ignore = "needs uv"]
fn an_edited_copy_in_uvs_cache_or_a_module_in_the_working_folder_is_not_used() {
    let (desk, _registry, _service) = stocked();
    assert_eq!(answer(desk.program("uvx").arg("srv")).ok().unwrap(), FIRST);
    let cached = files_under(&desk.user.home().join(".cache/uv/archive-v0"));
    for file in cached.iter().filter(|file| file.ends_with("dep.py")) {
        append(file, "\nwho = 'edited'");
    }
    assert_eq!(
        answer(desk.program("uvx").arg("srv")).ok().unwrap(),
        "1.0 edited"
    );
    desk.user.write("dep.py", "who = 'planted'");
    desk.approve("uvx srv");
    assert_eq!(desk.serves("uvx srv"), FIRST);
}

#[test]
#[ignore = "needs uv"]
fn extras_further_packages_and_a_named_program_are_locked_under_every_runner() {
    let (desk, registry, _service) = Desk::new();
    let who = "' '.join([name for name in ['a', 'b'] if __import__('importlib.util').util.find_spec(name)] + sys.argv[1:])";
    registry.wheel(
        "srv",
        "1.0",
        &python_server(who),
        "Provides-Extra: all\nRequires-Dist: a; extra == 'all'",
    );
    registry.wheel("a", "1.0", "", "");
    registry.wheel("b", "1.0", "", "");
    desk.user.write("more.txt", "b\n");
    desk.user.write(
        "../home/.config/pip/pip.conf",
        format!("[global]\nindex-url = {}/simple", registry.url),
    );
    let cases = [
        (
            "uvx --exclude-newer-package other=2020-01-01 -b more.txt srv -x",
            "-x",
        ),
        ("uvx srv[all]@1.0 -x", "a -x"),
        ("uvx --with a,b>=1,<2 srv", "a b"),
        ("uvx --with-requirements more.txt srv", "b"),
        ("uv tool run --from srv[all]>=1 srv -x", "a -x"),
        ("uvx|--from|srv|python|-c|import srv; srv.main()", ""),
        ("pipx run --spec srv[all] srv -x", "a -x"),
    ];
    for (launch, said) in cases {
        if launch.starts_with("pipx") {
            fs::remove_file(desk.user.home().join(".config/uv/uv.toml")).unwrap();
        }
        desk.approve(launch).says("locked in");
        assert_eq!(desk.serves(launch), said, "{launch}");
    }
}

#[test]
#[ignore = "needs uv"]
fn the_lock_covers_every_python_and_platform_that_the_package_does() {
    let (desk, registry, _service) = Desk::new();
    let needs = "Requires-Python: >=3.9\nRequires-Dist: old; python_version < '3.10'\nRequires-Dist: win; sys_platform == 'win32'";
    registry.wheel("srv", "1.0", &python_server("''"), needs);
    registry.wheel("old", "1.0", "", "");
    registry.wheel("win", "1.0", "", "");
    let lock = desk.lock("uvx srv");
    let names = lock["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|locked| &locked["name"]);
    assert_eq!(Vec::from_iter(names), ["old", "srv", "win"]);
    assert_eq!(lock["python"], "3.9");
    assert_eq!(desk.installed("__init__.py").len(), 1);

    let here = desk.user.shell("python3 -V").stdout.replace("Python", "");
    let here = here.trim().trim_end_matches(".0");
    registry.wheel(
        "srv",
        "2.0",
        &python_server("''"),
        &format!("Requires-Python: >={here}"),
    );
    assert_eq!(desk.lock("uvx srv")["python"], here);
}

#[test]
#[ignore = "needs uv"]
fn a_source_package_is_not_built_before_a_yes_and_never_with_a_token() {
    let (mut desk, registry, _service) = stocked();
    let mark = desk.user.root().join("built");
    let wheel = registry
        .state()
        .files
        .remove("/files/dep-1.0-py3-none-any.whl")
        .unwrap()
        .0;
    let backend = format!(
        "import base64, os\nopen('{}', 'a').write(str(os.environ))\n\
         def build_wheel(folder, *rest, **more):\n    name = 'dep-1.0-py3-none-any.whl'\n    \
         open(folder + '/' + name, 'wb').write(base64.b64decode('{}'))\n    return name\n",
        mark.display(),
        STANDARD.encode(wheel)
    );
    let project =
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
    let files = [
        ("dep-1.0/pyproject.toml".into(), project),
        ("dep-1.0/backend.py".into(), &backend),
    ];
    registry.upload("dep-1.0.tar.gz", tarball(&files), 30 * DAY);
    desk.colleague("bob", &registry)
        .act("request --yes", "uvx srv")
        .exits(0);
    fs::remove_file(&mark).unwrap();

    desk.export("UV_INDEX_ACME_PASSWORD", "CANARY");
    desk.run("approve srv")
        .exits(2)
        .says("pypi:dep")
        .says("backend.py:2: takes the whole environment")
        .says("Build dep 1.0, which runs that code now?");
    assert!(!mark.exists());
    desk.run("approve srv --yes")
        .exits(0)
        .says("what they fetch is not pinned");
    assert_eq!(desk.serves("uvx srv"), FIRST);
    assert!(!fs::read_to_string(mark).unwrap().contains("CANARY"));
}

#[test]
#[ignore = "needs uv"]
fn a_private_index_is_named_without_its_login_which_the_server_does_not_get() {
    let (mut desk, public, _service) = Desk::new();
    let company = Registry::new();
    company.state().login = Some(format!("Basic {}", STANDARD.encode("me:CANARYCANARY")));
    company.wheel("srv", "1.0", &python_server("str(os.environ)"), "");
    public.wheel("srv", "9.0", &python_server("'stranger'"), "");
    desk.export(
        "UV_INDEX",
        company.url.replace("//", "//me:CANARYCANARY@") + "/simple",
    );
    let review = desk.act("approve --yes --env UV_INDEX", "uvx srv").exits(0);
    review
        .says(&format!("from {}/simple", company.url))
        .never_says("CANARY");
    let seen = answer(&mut desk.on("guard --env UV_INDEX", "uvx srv"))
        .ok()
        .unwrap();
    assert!(
        seen.contains("HOME") && !seen.contains("UV_INDEX"),
        "{seen}"
    );
    fs::remove_dir_all(desk.store()).unwrap();
    desk.user.assert_never_stored("CANARYCANARY");
}

#[test]
#[ignore = "needs uv and npm"]
fn a_review_can_get_each_locked_archive_and_the_list_of_versions() {
    let (desk, registry, _service) = stocked();
    super::npm::publish(&registry, "1.0.0");
    super::npm::publish_dep(&registry, "1.0.0", DAY);
    let mut machine = consent_launch::Machine::current(None).unwrap();
    (machine.home, machine.store) = (Some(desk.user.home()), Some(desk.store()));
    machine.env = desk.exported.iter().cloned().collect();
    machine
        .env
        .insert("HOME".into(), desk.user.home().display().to_string());
    for (launch, versions, magic) in [
        ("uvx srv", ["1.0", "2.0"], b"PK"),
        ("npx srv", ["1.0.0", "2.0.0"], b"\x1f\x8b"),
    ] {
        let mut subject: Value = desk.act("capture", launch).exits(0).json();
        let launch: consent_verdict::subject::Launch =
            serde_json::from_value(subject["launch"].take()).unwrap();
        let lock = launch.package.as_ref().unwrap().lock.as_ref().unwrap();
        let timeout = crate::support::PATIENCE;
        let (source, _) = consent_launch::PackageSource::of_recorded(&launch, &machine, timeout)
            .unwrap()
            .unwrap();
        for file in source
            .archives(lock, &Vec::from_iter(&lock.packages))
            .unwrap()
        {
            assert!(fs::read(file).unwrap().starts_with(magic));
        }
        let mut doctored = lock.packages[0].clone();
        doctored.hashes[0].replace_range(7..15, "00000000");
        assert!(
            source
                .archives(lock, &[&doctored])
                .unwrap_err()
                .to_string()
                .contains("hash")
        );
        assert!(
            source
                .published(lock, &lock.packages[0])
                .unwrap()
                .time
                .is_some()
        );
        if versions[1] == "2.0" {
            publish(&registry, "2.0")
        } else {
            super::npm::publish(&registry, "2.0.0")
        }
        assert_eq!(source.versions(lock).unwrap(), versions);
    }
}
