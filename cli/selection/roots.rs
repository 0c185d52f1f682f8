//! `--root`: the reviewer's own list of where a server's code is.

use std::path::{Path, PathBuf};

use consent_verdict::subject::launch::LiveLaunch;

use super::Local;
use crate::exit::{Failure, Result};

/// Makes `live` bind `roots`, which are typed from the current folder, in place of its default ones.
pub fn choose(live: &mut LiveLaunch, roots: &[PathBuf], local: &Local) -> Result<()> {
    let here = &local.machine.cwd;
    // A record's relative paths start from the server's working directory.
    let starts_here = live.cwd.is_none() && live.folder.as_deref().map(Path::new) == Some(here);
    for root in roots {
        let is_folder = here
            .join(root)
            .metadata()
            .map_err(Failure::file(root))?
            .is_dir();
        let path = if starts_here && root.is_relative() {
            root.clone()
        } else {
            local.machine.real(&here.join(root))
        };
        let name = path.to_string_lossy().trim_end_matches('/').to_owned();
        live.roots.push(if is_folder { name + "/" } else { name });
    }
    Ok(())
}
