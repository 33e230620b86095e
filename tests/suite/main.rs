//! The tests of the `tl` command. `cargo test --test suite -- NAME` runs some; `BLESS=1` rewrites the golden files.

mod changing_files;
mod command_line;
mod conversation;
mod derivatives;
mod docs;
mod doctor;
mod examples;
mod explain;
mod faults;
mod fuzz;
mod golden;
mod gpu_costs;
mod installation;
mod interrupts;
mod launches;
mod limits;
mod lsp;
mod manual;
mod output_files;
mod programs;
mod progress;
mod reference;
mod repl;
mod shell;
mod support;
mod text;
mod tools;
mod training;
mod transfers;

use libtest_mimic::Arguments;

fn main() -> std::process::ExitCode {
    let trials = [
        examples::trials(),
        command_line::trials(),
        shell::trials(),
        doctor::trials(),
        installation::trials(),
        limits::trials(),
        fuzz::trials(),
        explain::trials(),
        golden::trials(),
        gpu_costs::trials(),
        launches::trials(),
        programs::trials(),
        progress::trials(),
        repl::trials(),
        interrupts::trials(),
        changing_files::trials(),
        faults::trials(),
        text::trials(),
        tools::trials(),
        lsp::trials(),
        training::trials(),
        transfers::trials(),
        derivatives::trials(),
        docs::trials(),
        reference::trials(),
        manual::trials(),
        output_files::trials(),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit_code()
}
