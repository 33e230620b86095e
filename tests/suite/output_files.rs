//! `--report`, `--trace`, `--html` and `--out` never write over a file that the program uses.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use libtest_mimic::Trial;

use crate::support::{Scratch, named_trials, outcome, shell};

pub fn trials() -> Vec<Trial> {
    named_trials![
        a_file_that_is_known_before_the_run_is_refused,
        a_path_that_is_made_at_run_time_is_refused,
        other_names_for_the_file_are_refused,
        other_files_are_written_only_after_a_run,
    ]
}

const FLAGS: [&str; 3] = ["run main.tl --report", "run main.tl --trace", "explain main.tl --html"];

/// A folder with `source` as `main.tl`, and a file of each kind that it might use.
fn with_inputs(source: &str) -> Scratch {
    let scratch = Scratch::with_program("save('w.npy', ones(2))\nsave('shard.safetensors', {w: ones(2)})");
    outcome(&mut shell(&scratch, "tl run main.tl")).printed();
    for (name, text) in [
        ("main.tl", source),
        ("lib.tl", "import \"inner.tl\" as inner"),
        ("inner.tl", "let n = 1"),
        ("config.json", "{\"n\": 1}"),
        ("notes.txt", "text"),
        ("tokenizer.json", r#"{"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}}"#),
        ("m.safetensors.index.json", r#"{"weight_map": {"w": "shard.safetensors"}}"#),
    ] {
        fs::write(scratch.path().join(name), text).unwrap();
    }
    scratch
}

fn contents(scratch: &Scratch) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = scratch.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// `tl ARGUMENTS` must be refused for `reason`, print nothing, and leave every file as it was.
#[track_caller]
fn assert_refused(scratch: &Scratch, arguments: &str, reason: &str) {
    let before = contents(scratch);
    let result = outcome(&mut shell(scratch, &format!("tl {arguments}")));
    assert_eq!((result.status, result.stdout.as_str()), (Some(2), ""), "{arguments}: {}", result.stderr);
    assert!(result.stderr.contains(reason), "{arguments}: {}", result.stderr);
    assert_eq!(contents(scratch), before, "{arguments}");
}

fn a_file_that_is_known_before_the_run_is_refused() {
    for (line, path, reason) in [
        ("", "main.tl", "the program itself"),
        ("import \"lib.tl\" as lib", "inner.tl", "imports"),
        ("let x = load('w.npy')", "w.npy", "loads"),
        ("let x = load('w.npy', like=ones(2))", "w.npy", "loads"),
        ("let x = load('config.json')", "config.json", "loads"),
        ("let x = load('notes.txt')", "notes.txt", "loads"),
        ("let x = tokenizer('tokenizer.json')", "tokenizer.json", "loads"),
        ("let x = load('m.safetensors.index.json')", "shard.safetensors", "loads"),
        ("let x = load('m.safetensors.index.json', like={w: ones(2)})", "shard.safetensors", "loads"),
        ("save('new.npy', ones(2))", "./new.npy", "saves"),
    ] {
        let scratch = with_inputs(&format!("print(1)\n{line}"));
        FLAGS.iter().for_each(|flag| assert_refused(&scratch, &format!("{flag} {path}"), reason));
    }
}

fn a_path_that_is_made_at_run_time_is_refused() {
    for (line, reason) in [("print(load(path, like=ones(2)))", "loads"), ("save(path, zeros(2))", "saves")] {
        let scratch = with_inputs(&format!("let path = f'w{{int(rand(1) * 0)}}.npy'\n{line}"));
        fs::rename(scratch.path().join("w.npy"), scratch.path().join("w0.npy")).unwrap();
        assert_refused(&scratch, "run main.tl --trace new.json --report w0.npy", reason);
    }
}

fn other_names_for_the_file_are_refused() {
    let scratch = with_inputs("print(load('w.npy'))");
    outcome(&mut shell(&scratch, "ln w.npy hard && ln -s w.npy soft && ln main.tl k0.cu")).printed();
    for (arguments, reason) in [
        ("run main.tl --report hard", "`hard` is a file that the program loads: give `--report` another path"),
        ("run main.tl --trace soft", "loads"),
        ("run - --report main.tl < main.tl", "the program itself"),
        ("run main.tl --trace new.json --report ./new.json", "also the file of `--report`"),
        ("emit main.tl --device cuda --as cuda --out .", "the program itself"),
    ] {
        assert_refused(&scratch, arguments, reason);
    }
}

fn other_files_are_written_only_after_a_run() {
    let scratch = with_inputs("print(load('w.npy')[int(rand(1) * 0) + arg('at', 0)])");
    let run = |arguments: &str| outcome(&mut shell(&scratch, &format!("tl run main.tl {arguments}")));
    let before = contents(&scratch);
    assert_eq!(run("at=9 --report config.json --trace new.json").status, Some(1));
    let no_folder = run("--report absent/new.json");
    assert_eq!((no_folder.status, no_folder.stdout.as_str(), contents(&scratch)), (Some(1), "", before));

    assert_eq!(run("--report /dev/null --trace /dev/null").printed(), "1.0\n");
    run("--report config.json --trace new.json").printed();
    assert!(scratch.json("config.json")["transfers"].is_array() && scratch.json("new.json")["traceEvents"].is_array());
}
