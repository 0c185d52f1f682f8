//! Files that an argument or a variable names: code and configuration are bound, and data is not.

use std::path::Path;

use consent_core::subject::launch::{decides_code, words};

use super::{Binder, unreadable};
use crate::launch::{LaunchError, disk::CODE, env_file, listed, paths, text};

const CONFIG: &str = "json jsonc json5 yaml yml toml ini conf cfg properties xml hcl";
/// Words in a flag or a file's name that say that the server writes it, or that it is a user's own.
const DATA_WORDS: &str = "data db database output out log logs cache state storage store memory \
    history session credential credentials creds token tokens key keys secret secrets auth cookies \
    account kubeconfig";

impl Binder<'_> {
    /// A word that may be a file of code or configuration, after `flag`.
    pub(super) fn mention(&mut self, flag: &str, word: &str) -> Result<(), LaunchError> {
        let (extension, flag_words) = (paths::extension(word), words(flag));
        let says = |words: &[String], list: &str| words.iter().any(|word| listed(list, word));
        let is_config = says(&flag_words, "config conf settings") && !says(&flag_words, DATA_WORDS)
            || listed(CONFIG, &extension)
                && !says(&flag_words, DATA_WORDS)
                && !says(&words(paths::file_name(word)), DATA_WORDS);
        let (path, full) = (self.path(word), self.full(word));
        if says(&flag_words, "env dotenv") && says(&flag_words, "file path") || extension == "env" {
            self.env_file(&path)
        } else if listed(CODE, &extension) && full.is_file() {
            self.script(path)
        } else if is_config && full.is_file() {
            self.file(&text(&path), &full)
        } else {
            Ok(())
        }
    }

    /// Its variables are bound one by one, so that a credential in it can be rotated.
    fn env_file(&mut self, path: &Path) -> Result<(), LaunchError> {
        let full = self.site.folder.join(path);
        if full.is_dir() {
            return Ok(());
        }
        for (name, value) in
            env_file::read(&full).map_err(|error| unreadable(&text(path), &error))?
        {
            self.live.helpers.insert(format!("env.{name}"), value);
        }
        Ok(())
    }

    pub(super) fn variable(&mut self, name: &str, value: &str) -> Result<(), LaunchError> {
        if listed("PYTHONPATH RUBYLIB PERL5LIB", name) {
            let folders = std::env::split_paths(value)
                .filter(|folder| self.site.folder.join(folder).is_dir());
            self.folders.extend(folders);
        } else if decides_code(name) && name != "PATH" {
            return value
                .split([' ', '=', ':'])
                .try_for_each(|word| self.mention("", word));
        } else if words(name).iter().any(|word| word == "config")
            && listed(CONFIG, &paths::extension(value))
        {
            return self.mention(name, value);
        }
        Ok(())
    }
}
