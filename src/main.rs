//! The `tl` command.

fn main() -> std::process::ExitCode {
    tl::cli::main(std::env::args_os().collect())
}
