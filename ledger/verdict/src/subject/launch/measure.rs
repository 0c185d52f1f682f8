//! Reading the paths that an approval names, which are not known until it has been looked up.

use std::borrow::Cow;

use super::Unreadable;
use super::{Code, Launch, LiveLaunch, LiveValue};

impl LiveLaunch {
    /// Reads the paths that the `approved` launches name, each once in this launch's life. Call it
    /// before [`Launch::differences`], which takes a path that was never measured for a change.
    pub fn measure<'a>(
        &mut self,
        approved: impl IntoIterator<Item = &'a Launch>,
    ) -> Result<(), Unreadable> {
        let approved = Vec::from_iter(approved);
        for launch in &approved {
            self.measure_credentials(launch);
        }
        let Some(disk) = &self.disk else {
            return Ok(());
        };
        let (known, here) = (&mut self.measured, |path: &String| self.places.expand(path));
        for launch in approved {
            for path in launch
                .files
                .keys()
                .chain(&launch.code.absent)
                .filter_map(here)
            {
                if !self.files.contains_key(&path) && !known.files.contains_key(&path) {
                    known.files.insert(path.clone(), disk.digest(&path)?);
                }
            }
            for root in launch.code.trees.keys().filter_map(here) {
                if !known.trees.contains_key(&root) {
                    known.trees.insert(root.clone(), disk.tree(&root)?);
                }
            }
            for (path, reader) in &launch.code.env_files {
                if let Some(path) = here(path)
                    && !known.env_files.contains_key(&(path.clone(), *reader))
                {
                    let variables = disk.variables(&path, *reader)?;
                    known.env_files.insert((path, *reader), variables);
                }
            }
        }
        Ok(())
    }

    /// This launch with the variables of the env files in `code`, if it names any, in place of those
    /// that it has; `None` unless each of those files was measured.
    pub(super) fn with_env_files(&self, code: &Code) -> Option<Cow<'_, Self>> {
        let mut live = Cow::Borrowed(self);
        if !code.env_files.is_empty() {
            live.to_mut()
                .helpers
                .retain(|name, _| !name.starts_with("env."));
        }
        for (path, reader) in &code.env_files {
            let file = (self.places.expand(path)?, *reader);
            for (name, value) in self.measured.env_files.get(&file)? {
                let helper = live.to_mut().helpers.entry(format!("env.{name}"));
                let held = helper.or_insert_with(|| value.clone());
                // Which of two files wins is up to the code, so both values are bound.
                if held.expose() != value.expose() {
                    held.pieces.extend(LiveValue::from("\n").pieces);
                    held.pieces.extend(value.pieces.iter().cloned());
                }
            }
        }
        Some(live)
    }
}
