//! The `consent` command.

fn main() -> std::process::ExitCode {
    consent_cli::run()
}
