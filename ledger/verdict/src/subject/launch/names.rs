//! What the name of a variable, flag, header or field says about its value.

use super::Reference;

/// What a name announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// A credential.
    Secret,
    /// Something that decides which code runs, and so must be seen.
    Code,
    /// A host, a user, a path or a switch.
    Plain,
    /// A user, perhaps with `:` and a password.
    Login,
    /// Shell commands or source code.
    Script,
    /// Nothing that we know.
    Unknown,
}

const CODE_NAMES: &str = "PATH PATHEXT COMSPEC SHELL HOME USERPROFILE ENV BASH_ENV ZDOTDIR IFS \
    NODE_OPTIONS NODE_PATH CLASSPATH JAVA_HOME JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS \
    RUBYOPT RUBYLIB PERL5OPT PERL5LIB VIRTUAL_ENV GOPROXY GOFLAGS DOTNET_STARTUP_HOOKS \
    GIT_SSH_COMMAND DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG CONTAINER_HOST";
const CODE_PREFIXES: &str = "LD_ DYLD_ PYTHON NPM_CONFIG_ PNPM_ YARN_ BUN_ DENO_ PIP_ PIPX_ UV_";

const SECRET_WORDS: &str = "key keys pass pw pwd pat pin auth authorization bearer cookie cookies \
    creds jwt salt seed sig signature session sid sas otp totp pem mnemonic";
const SECRET_ENDINGS: &str = "token tokens secret secrets password passwd passphrase credential credentials \
    apikey accesskey secretkey privatekey";
const PLAIN_WORDS: &str = "host hostname hosts server port url uri endpoint domain address addr \
    user username login email account org organization owner team tenant workspace project repo \
    repository branch region zone timezone tz locale lang language database db dbname schema \
    catalog table bucket namespace cluster context profile env environment name id path paths \
    file files dir directory folder root config mode level type method format model provider \
    transport version scope scopes audience enabled disabled only timeout limit size tools \
    toolsets source image platform network volume mount from with package python";

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Whether the variable `name` can change which code a command runs.
pub fn decides_code(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let has_prefix = CODE_PREFIXES
        .split(' ')
        .any(|start| name.starts_with(start));
    listed(CODE_NAMES, &name) || has_prefix && of_name(&name) != Class::Secret
}

/// The class of a variable.
pub(super) fn of_variable(name: &str) -> Class {
    if decides_code(name) {
        Class::Code
    } else {
        of_name(name)
    }
}

/// The class of any name. Its last word decides first: `TOKEN_FILE` is a file.
pub(super) fn of_name(name: &str) -> Class {
    let words = words(name);
    let is_secret = |word: &String| {
        listed(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end))
    };
    match words.as_slice() {
        [first, ..] if listed("no use skip enable disable", first) => Class::Unknown,
        [.., last] if last == "tokens" && words.iter().any(|word| word == "max") => Class::Plain,
        [.., before, last] if before == "session" && last == "id" => Class::Secret,
        [.., last] if listed(PLAIN_WORDS, last) => Class::Plain,
        _ if words.iter().any(is_secret) => Class::Secret,
        _ => Class::Unknown,
    }
}

/// The lower-case words of a name in any style: `API_KEY`, `--api-key`, `apiKey`.
pub fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut after_lower = false;
    for c in name.chars() {
        if !c.is_ascii_alphabetic() || after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(c.is_ascii_alphabetic().then(|| c.to_ascii_lowercase()));
        after_lower = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(Into::into).collect()
}

impl Reference {
    /// The source without its kind.
    pub fn name(&self) -> &str {
        (self.source.split_once(':')).map_or(&self.source, |(_, name)| name)
    }

    pub(super) fn names_a_secret(&self) -> bool {
        self.source.starts_with("file:") || of_name(self.name()) == Class::Secret
    }
}
