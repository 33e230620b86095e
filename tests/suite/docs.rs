//! The documentation: its examples run, and `docs/library.md` says what the library's files do.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use libtest_mimic::{Failed, Trial};

use crate::golden::compare;
use crate::programs::assert_same_output;
use crate::support::{Backend, Scratch, outcome, root, shell, tl};

const LIBRARY_INTRODUCTION: &str = "\
<!-- Generated from src/library/std/ by `BLESS=1 cargo test --test suite`. -->
# The library

Every built-in function. One without a remark does what it does in `torch`, `torch.Tensor`, `torch.nn.functional` or
Python. `x.f(a)` is `f(x, a)`, and a signature that starts with a dot is for that spelling alone, as
is one that starts with `str.`.

A parameter of type `rest` takes all further positional arguments; one of type `sizes` takes those, or one list.
The parameters after either, or after a `*`, are given by name.
The constants are `pi`, `inf` and `nan`, the dtypes, `c64`, `c128`, `cpu`, `cuda`, `stdout`, `stderr` and `is_main`.
[The language](language.md) has the rest.
";

pub fn trials() -> Vec<Trial> {
    let library = Trial::test("docs/library", library_page_is_current);
    pages().iter().flat_map(|page| examples(page)).chain([library]).collect()
}

pub fn pages() -> Vec<PathBuf> {
    let files = ["", "docs", "docs/contributors"].into_iter().flat_map(|folder| files_in(&root().join(folder)));
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// A trial for each `tl` block. A `text` block right after it is what it prints, or the error that it ends with.
/// A `console` block in that place is a session in a shell, where the program is `main.tl`.
fn examples(page: &Path) -> Vec<Trial> {
    let text = fs::read_to_string(page).unwrap();
    let trial = |(start, fence): (usize, &str)| {
        let (source, rest) = text[start + fence.len()..].split_once("```\n").unwrap();
        let next =
            |fence| rest.trim_start().strip_prefix(fence).map(|rest| rest.split_once("```").unwrap().0.to_owned());
        let (page, source, shown, session) =
            (page.to_owned(), source.to_owned(), next("```text\n"), next("```console\n"));
        let name = format!("docs/{}:{}", page.file_name().unwrap().display(), text[..start].lines().count() + 1);
        Trial::test(name, move || match session {
            Some(session) => replay(&page, &source, &session),
            None => {
                run_example(&source, shown.as_deref());
                Ok(())
            }
        })
    };
    text.match_indices("```tl\n").map(trial).collect()
}

/// Runs each line that starts with `$`, and compares the whole session with what the page shows.
fn replay(page: &Path, source: &str, session: &str) -> Result<(), Failed> {
    static EDITING: Mutex<()> = Mutex::new(());
    let (scratch, mut found) = (Scratch::with_program(source), String::new());
    for line in session.lines().filter_map(|line| line.strip_prefix("$ ")) {
        write!(found, "$ {line}\n{}", outcome(&mut shell(&scratch, &format!("exec 2>&1; {line}"))).stdout)?;
    }
    let _only_editor = EDITING.lock()?;
    if found == session {
        return Ok(());
    }
    // Another example's session may start in the same way.
    let text = fs::read_to_string(page)?;
    let (before, rest) = text.split_at(text.find(source).unwrap());
    compare(page, &(before.to_owned() + &rest.replacen(session, &found, 1)))
}

fn run_example(source: &str, shown: Option<&str>) {
    let scratch = Scratch::with_program(source);
    let result = outcome(tl(Backend::Cpu).current_dir(scratch.path()).args(["run", "main.tl"]));
    match shown {
        Some(error) if error.starts_with("error") => assert_eq!(result.stderr.trim_end(), error.trim_end()),
        Some(printed) => assert_same_output(printed, &result.printed(), 2e-5),
        None => drop(result.printed()),
    }
}

fn library_page_is_current() -> Result<(), Failed> {
    let mut page = LIBRARY_INTRODUCTION.to_owned();
    for file in files_in(&root().join("src/library/std")) {
        let source = fs::read_to_string(file)?;
        let topic = source.trim_start_matches("# ").split(['.', ';', ':']).next().unwrap();
        writeln!(page, "\n## {topic}\n")?;
        for (start, keyword) in source.match_indices("\nfn ") {
            let signature =
                signature(&source[start + keyword.len()..]).replace("_str_method_", "str.").replace("_method_", ".");
            if !signature.starts_with('_') {
                writeln!(page, "- `{signature}`{}", remark(&source[..=start]))?;
            }
        }
    }
    compare(&root().join("docs/library.md"), &page)
}

/// The name and parameters at the start of `function`, on one line.
fn signature(function: &str) -> String {
    let mut depth = 0;
    let end = function.find(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ')' && depth == 0
    });
    let words: Vec<&str> = function[..=end.unwrap()].split_whitespace().collect();
    words.join(" ").replace("( ", "(").replace(", )", ")").replace(" )", ")")
}

/// The comment at the end of `above`, as lines of a list's item.
fn remark(above: &str) -> String {
    let mut lines: Vec<&str> = above.lines().rev().map_while(|line| line.strip_prefix("# ")).collect();
    lines.reverse();
    if lines.is_empty() { String::new() } else { format!("\\\n  {}", lines.join("\n  ")) }
}
