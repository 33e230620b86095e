//! Text that people review: the IR after each pass in `tests/golden/PASS/`, and the messages in `tests/diagnostics/`.

use std::path::Path;

use libtest_mimic::{Failed, Trial};

use crate::support::{Backend, Case, outcome, root};

pub fn trials() -> Vec<Trial> {
    let trials = |folder: &str, test: fn(&Case) -> Result<(), Failed>| {
        Case::all(&root().join(folder)).into_iter().map(move |case| Trial::test(case.name(), move || test(&case)))
    };
    trials("tests/golden", ir_after_pass).chain(trials("tests/diagnostics", diagnostic)).collect()
}

fn ir_after_pass(case: &Case) -> Result<(), Failed> {
    let pass = case.path.parent().unwrap().file_name().unwrap();
    let text = outcome(case.command(Backend::Cpu, "ir").arg("--after").arg(pass)).printed();
    compare(&case.path.with_extension("ir"), &text)
}

fn diagnostic(case: &Case) -> Result<(), Failed> {
    let result = outcome(&mut case.command(Backend::Cpu, "run"));
    assert_eq!((result.status, result.stdout.as_str()), (Some(1), ""), "{}", result.stderr);
    assert!(!result.stderr.contains("internal error"), "{}", result.stderr);
    // Some messages name the working folder.
    compare(&case.path.with_extension("stderr"), &result.stderr.replace(root().to_str().unwrap(), "..."))
}

pub fn compare(golden: &Path, found: &str) -> Result<(), Failed> {
    if std::env::var_os("BLESS").is_some() {
        return Ok(std::fs::write(golden, found)?);
    }
    if std::fs::read_to_string(golden).is_ok_and(|expected| expected == found) {
        return Ok(());
    }
    Err(format!("{} differs. If this is right, run again with BLESS=1:\n{found}", golden.display()).into())
}
