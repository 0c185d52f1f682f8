//! The programs whose arguments say what else runs, by their [`tool_name`].

use super::{listed, paths::tool_name};

/// Programs that run the script named after them.
pub(super) const INTERPRETERS: &str = "node nodejs deno bun tsx ts-node python pythonw py pypy ruby \
    php perl lua java dotnet rscript julia elixir pwsh powershell source";
/// Programs that run the package in the working directory.
pub(super) const PROJECT_RUNNERS: &str = "uv npm pnpm yarn bun deno cargo go dotnet poetry pdm \
    pipenv hatch bundle mvn gradle make";
/// Programs that fetch a package and run it, with no verb before its name.
pub(super) const PACKAGE_RUNNERS: &str = "npx bunx pnpx pnx uvx";
pub(super) const ENGINES: &str = "docker podman nerdctl";
pub(super) const SHELLS: &str = "sh bash zsh dash ash ksh fish";
/// Programs that run the command which follows their flags and numbers.
pub(super) const LAUNCHERS: &str = "env nohup wsl nice ionice timeout time stdbuf setsid";
/// Programs that run their command on another machine, where nothing can be bound.
pub(super) const REMOTE: &str = "ssh kubectl oc vagrant gcloud limactl multipass";
pub(super) const BUILT_INS: &str =
    "cd export set unset echo printf true test [ if fi done umask ulimit sleep";

/// Whether `command` has the name of one of the system's tools.
pub(super) fn is_tool(command: &str) -> bool {
    let name = tool_name(command);
    [
        INTERPRETERS,
        PROJECT_RUNNERS,
        PACKAGE_RUNNERS,
        ENGINES,
        SHELLS,
        LAUNCHERS,
        "pipx cmd",
    ]
    .iter()
    .any(|list| listed(list, &name))
}
