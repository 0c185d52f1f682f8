//! Files that an argument or a variable names: code and configuration are bound, and data is not.

use std::path::Path;

use consent_verdict::subject::launch::{decides_code, words};

use super::{Binder, unreadable};
use crate::{LaunchError, disk::CODE, env_file, listed, paths, text};

const CONFIG: &str = "json jsonc json5 yaml yml toml ini conf cfg properties xml hcl";
/// Words in a flag or a file's name that say that the server writes it, or that it is a user's own.
const DATA_WORDS: &str = "data db database output out log logs cache state storage store memory \
    history session credential credentials creds token tokens key keys secret secrets auth cookies \
    account kubeconfig";

impl Binder<'_> {
    /// A word that may be a file of code or configuration, after `flag`.
    pub(super) fn mention(&mut self, flag: &str, word: &str) -> Result<(), LaunchError> {
        // A mount is `here:there`, and an entry point `server.py:app`.
        let colon = word.match_indices(':').map(|(at, _)| at).find(|at| *at > 1);
        let file = colon.map(|at| word.split_at(at).0).filter(|file| {
            (listed(CODE, &paths::extension(file)) || word.ends_with(":ro"))
                && self.full(file).is_file()
        });
        let word = file.unwrap_or(word);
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
    pub(super) fn env_file(&mut self, path: &Path) -> Result<(), LaunchError> {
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

    /// The folders and archives that an interpreter looks for modules in.
    pub(super) fn search_path(&mut self, list: &str) -> Result<(), LaunchError> {
        for place in std::env::split_paths(list).map(|place| text(&place)) {
            let folder = place.trim_end_matches('*');
            if self.full(folder).is_dir() {
                self.folders.push(self.path(folder));
            } else {
                self.mention("", &place)?;
            }
        }
        Ok(())
    }

    pub(super) fn variable(&mut self, name: &str, value: &str) -> Result<(), LaunchError> {
        if listed("PYTHONPATH RUBYLIB PERL5LIB CLASSPATH", name) {
            return self.search_path(value);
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
