//! Guessing which stretches of a user's own config are personal, and so become slots.
//!
//! As with secrets, this is guessed once: matching follows the approved slots. A guess errs towards
//! the exact value, which costs a review, and never towards a slot that chooses a host or code.

use std::{collections::BTreeSet, ops::Range};

use consent_proof::Digest;

use super::{
    Choices, Launch, LiveLaunch, LiveValue, Part, Parts, Position, Slot, SlotKind, connection,
    decides_code,
    matching::Site,
    names::{listed, only_leads_to_a_secret, words},
    plain,
    record::{is_code, probe},
    secrets::{Certainty, Found},
    slot::below,
    syntax,
    value::{around, cut, range_in},
};

/// More candidates in one value stay as they are written.
const MAX_STRETCHES: usize = 100;
/// The variables that choose among the accounts that a person has set up.
const ACCOUNT_VARIABLES: &str = "AWS_PROFILE AWS_DEFAULT_PROFILE KUBECONFIG \
    CLOUDSDK_ACTIVE_CONFIG_NAME DATABRICKS_CONFIG_PROFILE AZURE_SUBSCRIPTION_ID";
const PERSON_WORDS: &str = "user username login email uid account";
/// Beside one of those, these words name a host, or someone to whom data is sent.
const NOT_PERSON_WORDS: &str = "snowflake storage cosmos cloudflare host to cc bcc recipient \
    forward notify reply allowed as no";
/// The users that a URL names when its password is a token.
const STOCK_USERS: &str = "git oauth2 token x-access-token __token__";
/// A path under a name with one of these may be loaded, trusted or connected to.
const CODE_WORDS: &str = "home config conf settings plugin plugins script scripts module modules \
    lib libs library bin binary exec executable command cmd askpass helper process hook hooks extension extensions addon \
    addons require import include loader load preload env venv python node java gem gopath \
    classpath cert certs ca ssl tls socket sock cwd chdir prefix skills prompts templates tools";
/// So may whatever is mounted at a folder with one of these, in a container.
const IMAGE_WORDS: &str = "app usr etc opt root sbin code server entrypoint";
/// Programs that run whatever their arguments lead to.
const RUNNERS: &str = "uv uvx npx npm pnpm yarn bun bunx deno node python pipx poetry pdm conda go \
    cargo dotnet java mvn gradle ruby bundle php perl make just docker podman env sh bash zsh cmd \
    powershell pwsh wsl ssh sudo";

impl From<SlotKind> for Slot {
    fn from(kind: SlotKind) -> Self {
        let only = Vec::new();
        Self { kind, only }
    }
}

impl LiveLaunch {
    /// The paths in its values that a slot could stand for, as they are written.
    pub fn personal_paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (_, value) in self.values() {
            let text = value.expose();
            paths.extend(
                self.paths_in(&text)
                    .into_iter()
                    .map(|at| cut(&text, at).into()),
            );
        }
        paths
    }

    /// The pins that confirm its present values: each whole, and each stretch that is personal.
    pub fn pins(&self) -> BTreeSet<Digest> {
        let mut pins = BTreeSet::new();
        for (position, value) in self.values() {
            pins.insert(self.pin(position, &value.expose()));
            let personal = self.personal_texts(position, value);
            pins.extend(personal.iter().map(|text| self.pin(position, text)));
        }
        pins
    }

    /// Takes its present values for pinned, as they will be once the user has confirmed them.
    pub fn presume_confirmed(&mut self) {
        let pins = self.pins();
        self.own.pins.extend(pins);
    }

    /// Its names, accounts and paths that are personal and not pinned, with their positions.
    pub fn unpinned_values(&self) -> Vec<(String, String)> {
        let mut unpinned = Vec::new();
        for (position, value) in self.values() {
            let mut texts = self.personal_texts(position, value);
            texts.retain(|text| !self.own.pins.contains(&self.pin(position, text)));
            unpinned.extend(texts.into_iter().map(|text| (position.to_string(), text)));
        }
        unpinned
    }

    pub(super) fn personal_texts(&self, position: Position<'_>, value: &LiveValue) -> Vec<String> {
        let text = probe(value).expose();
        let stretches = self.personal(position, value).into_iter();
        stretches.map(|(at, _)| cut(&text, at).into()).collect()
    }

    /// The names, accounts and paths in the probe of `value`, in order.
    fn personal(&self, position: Position<'_>, value: &LiveValue) -> Vec<(Range<usize>, Slot)> {
        let probe = probe(value);
        let text = probe.expose();
        let flag = self
            .flag_before(position)
            .filter(|flag| flag.starts_with('-'));
        let (name, start) = match (position.reading(), syntax::pair(&text)) {
            (Position::Arg(_), Some((name, _))) => (name, name.len() + 1),
            (Position::Env(name) | Position::Header(name), _) => (name, 0),
            _ => (flag.as_deref().unwrap_or(""), 0),
        };
        let is_variable = matches!(flag.as_deref(), Some("-e" | "--env")) && start > 0;
        let is_servers = self.is_for_the_server(position);
        let mounts = |flag: &str| listed("-v --volume --mount", flag);
        let is_mount = self.is_engine() && (mounts(name) || flag.as_deref().is_some_and(mounts));
        let is_code = is_code(position) || decides_code(name);
        if !is_servers && !is_variable && !is_mount {
            return Vec::new();
        }

        let (mut found, mut users) = (Vec::new(), Vec::new());
        if listed(ACCOUNT_VARIABLES, name) {
            found.push((start..text.len(), SlotKind::Account));
        } else if names_a_person(name) && !is_code {
            // A password may follow it.
            users.extend(cut(&text, start..text.len()).split(':').next());
        }
        users.extend(self.user_of_login(position, &text).map(|at| cut(&text, at)));
        if !is_code || matches!(position, Position::Env(_)) && syntax::is_url(&text) {
            users.extend(users_in(&text));
        }
        for user in users {
            // In `CORP\ann`, the domain can fill a slot only where a backslash means nothing.
            let names = [user].into_iter().chain(user.rsplit('\\').next());
            found.extend(names.map(|name| (range_in(&text, name), SlotKind::Name)));
        }
        let holds_data = match is_servers {
            true => !may_hold_code(name),
            false => is_mount && self.mounts_data(&text),
        };
        if holds_data && !is_code {
            let paths = self.paths_in(&text).into_iter();
            for at in paths.filter(|at| !self.stays_exact(cut(&text, at.clone()))) {
                found.push((at.clone(), SlotKind::File));
                if at.len() == text.len() && flag.is_none() && self.only_folders_follow(position) {
                    found.push((at.clone(), SlotKind::Folders));
                }
                found.push((at, SlotKind::Folder));
            }
        }

        // A value that is not known here cannot be pinned.
        let missing = probe
            .ranges()
            .filter(|(piece, _)| piece.missing().is_some());
        let mut taken = Vec::from_iter(missing.map(|(_, at)| at));
        let secrets = self.guess(position, value).into_iter();
        taken.extend(secrets.filter(Found::is_certain).map(|one| one.range));
        let mut personal = Vec::new();
        for (at, kind) in found.into_iter().take(MAX_STRETCHES) {
            let (slot, around) = (Slot::from(kind), around(&text, at.clone()));
            let is_free = taken
                .iter()
                .all(|it| it.end <= at.start || at.end <= it.start);
            if is_free && !plain::is_switch(around[1]) && slot.fits(self, position, around) {
                taken.push(at.clone());
                personal.push((at, slot));
            }
        }
        personal.sort_by_key(|(at, _)| at.start);
        personal
    }

    /// Whether the container's side of the mount `text` is no place that its code would come from.
    fn mounts_data(&self, text: &str) -> bool {
        let mut rest = text.to_owned();
        for at in self.paths_in(text) {
            rest = rest.replacen(cut(text, at), "", 1);
        }
        let is_code = |word: &String| listed(CODE_WORDS, word) || listed(IMAGE_WORDS, word);
        !words(&rest).iter().any(is_code) && !rest.replacen("src=", "", 1).contains("/src")
    }

    /// The positions at which `recorded`, a record of this launch with slots, seals a credential
    /// that the `approved` launch did not. A request must not take such a hash off the machine.
    pub fn unfit_credentials(
        &self,
        recorded: &Launch,
        approved: Option<&Launch>,
        choices: &Choices,
    ) -> Vec<String> {
        let mut unfit = Vec::new();
        for ((position, value), (_, parts)) in self
            .values()
            .filter_map(|live| Some((live, recorded.values().find(|(at, _)| *at == live.0)?)))
        {
            let mut earlier = approved.into_iter().flat_map(Launch::values);
            let is_sealed = parts.0.iter().any(|part| matches!(part, Part::Sealed(_)));
            if !is_sealed || earlier.any(|known| known == (position, parts)) {
                continue;
            }
            let text = probe(value).expose();
            let mut found = self.guess(position, value);
            found.retain(|one| self.is_credential(position, one, &text));
            let is_chosen = self.is_chosen(position, &text, &choices.secrets);
            let slots = parts.slots().filter(|it| it.kind == SlotKind::Credential);
            if slots.count() < found.len().max(is_chosen.into()) {
                unfit.push(position.to_string());
            }
        }
        unfit
    }

    /// Whether what was `found` in `text`, at `position`, is surely nobody's host or code.
    fn is_credential(&self, position: Position<'_>, found: &Found, text: &str) -> bool {
        let [before, secret, after] = around(text, found.range.clone());
        if is_code(position) {
            // The login for an index changes neither its host nor the hashes in a lock.
            let is_login =
                before.ends_with(':') && (after.starts_with('@') || secret.contains('@'));
            return is_login && matches!(position, Position::Env(_)) && syntax::is_url(text);
        }
        let is_token = secret.len() >= 16 && plain::looks_random(secret) && !secret.contains('.');
        let leads_elsewhere = match position.reading() {
            Position::Env(name) => only_leads_to_a_secret(name),
            _ => (self.flag_before(position))
                .is_some_and(|flag| flag.starts_with('-') && only_leads_to_a_secret(&flag)),
        };
        !(leads_elsewhere && secret == text && !is_token)
            && match found.certainty {
                Certainty::Certain => true,
                Certainty::Doubtful => {
                    self.is_for_the_server(position)
                        && (is_token || plain::looks_like_a_password(secret))
                        || self.password_in(position, text).is_some()
                }
                Certainty::Identifier => false,
            }
    }

    /// Whether the server reads `position`, and not the program that finds and starts the server.
    pub(super) fn is_for_the_server(&self, position: Position<'_>) -> bool {
        let Position::Arg(index) = position else {
            return true;
        };
        let mut earlier = self.args.iter().take(index).map(LiveValue::expose);
        let is_program = |arg: &str| self.program.as_deref() == Some(arg);
        if self.package.is_some() {
            // In `uvx --from PACKAGE --with OTHER COMMAND`, the runner's options go on.
            let mut is_option_value = false;
            return earlier.any(|arg| {
                let is_server = !is_option_value && self.names_code(&arg);
                is_option_value = listed("--from --package -p --with --spec", &arg);
                is_server
            });
        }
        let command = self
            .command
            .as_ref()
            .map(LiveValue::expose)
            .unwrap_or_default();
        let tool = command
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or(&command)
            .to_lowercase();
        let tool = tool.split(|c: char| c == '.' || c.is_ascii_digit()).next();
        earlier.any(|arg| is_program(&arg) || self.files.contains_key(&arg))
            || tool.is_some_and(|tool| !listed(RUNNERS, tool))
    }

    /// Whether `path` holds code, or is in the launch's own project, which has a name for everyone.
    fn stays_exact(&self, path: &str) -> bool {
        let path = self.absolute(path).unwrap_or_else(|| path.into());
        let mut code = self.files.keys().chain(&self.program);
        let project = self.places.project.as_deref();
        self.places.in_project && project.is_some_and(|root| below(root, &path).is_some())
            || code.any(|file| below(path.trim_end_matches('/'), file).is_some())
    }

    fn only_folders_follow(&self, position: Position<'_>) -> bool {
        let Position::Arg(index) = position else {
            return false;
        };
        let folder = Slot::from(SlotKind::Folder);
        let mut rest = self.args.iter().skip(index).take(MAX_STRETCHES);
        rest.all(|arg| folder.fits(self, position, ["", &arg.expose(), ""]))
    }

    /// The items of `text`, which may be a list or follow a name, that begin at the home or the project.
    fn paths_in(&self, text: &str) -> Vec<Range<usize>> {
        let roots = [
            Some("~"),
            self.places.home.as_deref(),
            self.own.project.as_deref(),
        ];
        let starts = text
            .match_indices(['=', ',', ';', ':'])
            .map(|(at, _)| at + 1);
        let paths = [0].into_iter().chain(starts).filter_map(|start| {
            let rest = cut(text, start..text.len());
            let mut roots = roots.iter().flatten().filter(|root| !root.is_empty());
            let root = roots.find(|root| below(root, rest).is_some())?;
            let tail = cut(rest, root.len()..rest.len());
            Some(start..start + root.len() + tail.find([',', ';', ':']).unwrap_or(tail.len()))
        });
        paths.take(MAX_STRETCHES).collect()
    }
}

impl Site<'_> {
    /// `value` with a slot for each personal stretch, if it has one. `secrets` were found in it, and
    /// the user has said that they are credentials if they are `chosen`.
    pub(super) fn with_slots(
        &self,
        value: &LiveValue,
        secrets: &[Found],
        chosen: bool,
    ) -> Option<Parts> {
        let (live, position, text) = (self.live, self.position, probe(value).expose());
        let holds = |outer: &Range<usize>, inner: &Range<usize>| {
            outer.start <= inner.start && inner.end <= outer.end
        };
        let mut personal = live.personal(position, value);
        personal.retain(|(at, _)| {
            let mut crossing = secrets
                .iter()
                .filter(|one| one.range.start < at.end && at.start < one.range.end);
            crossing.all(|one| holds(at, &one.range) && !one.is_certain())
        });
        let mut hidden = Vec::from_iter(personal.into_iter().map(|(at, slot)| (at, Some(slot))));
        for one in secrets {
            if hidden.iter().any(|(at, _)| holds(at, &one.range)) {
                continue;
            }
            // The slot takes in any quotes, so that those who need none ask for the same.
            let setting = connection::setting_at(&text, one.range.clone());
            let quoted = setting.map(|it| range_in(&text, it.written));
            let slot = Slot::from(SlotKind::Credential);
            let is_credential = chosen || live.is_credential(position, one, &text);
            let mut ranges = quoted.into_iter().chain([one.range.clone()]);
            hidden.push(
                match ranges.find(|at| slot.fits(live, position, around(&text, at.clone()))) {
                    Some(at) if is_credential => (at, Some(slot)),
                    _ => (one.range.clone(), None),
                },
            );
        }
        if hidden.len() > MAX_STRETCHES || hidden.iter().all(|(_, slot)| slot.is_none()) {
            return None;
        }
        hidden.sort_by_key(|(at, _)| at.start);
        let (mut parts, mut done) = (Vec::new(), 0);
        for (at, slot) in hidden {
            live.places
                .push_text(cut(&text, done..at.start), &mut parts);
            done = at.end;
            parts.push(slot.map_or_else(|| Part::Sealed(self.seal(cut(&text, at))), Part::Slot));
        }
        live.places
            .push_text(cut(&text, done..text.len()), &mut parts);
        Some(Parts(parts)).filter(|parts| self.matches(parts, value))
    }
}

/// Whether a path under `name` may be loaded, trusted or connected to.
pub fn may_hold_code(name: &str) -> bool {
    words(name).iter().any(|word| listed(CODE_WORDS, word))
}

fn names_a_person(name: &str) -> bool {
    let mut words = words(name);
    words.pop_if(|last| listed("id name address", last));
    words.last().is_some_and(|last| listed(PERSON_WORDS, last))
        && !words.iter().any(|word| listed(NOT_PERSON_WORDS, word))
}

/// The user of each URL in `text`, and of a connection string.
fn users_in(text: &str) -> Vec<&str> {
    let urls = connection::without_driver(text).split("://").skip(1);
    let logins = urls.map(|rest| syntax::split_user(syntax::first_url(rest)).0);
    let mut users = Vec::from_iter(logins.filter_map(|login| login.split(':').next()));
    users.retain(|user| !listed(STOCK_USERS, user));

    let settings = connection::settings(text).into_iter().flatten();
    let pairs = text
        .split([';', '&', '?', ','])
        .filter_map(|item| item.split_once('='));
    for (name, value) in settings.map(|it| (it.name, it.value)).chain(pairs) {
        if !name.contains('/') && names_a_person(name) {
            users.push(value);
        }
    }
    // Go's MySQL driver and Oracle's write a login before the host, with no scheme.
    if !text.contains("://")
        && !text.contains([' ', '='])
        && let Some(password) = syntax::login(text)
    {
        let login = cut(text, 0..range_in(text, password).start - 1);
        users.extend(login.rsplit(':').next());
    }
    users
}
