//! The `jobpack` command.

fn main() -> std::process::ExitCode {
    jobpack::cli::run()
}
