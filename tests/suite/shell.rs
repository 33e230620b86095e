//! tl among the other programs of a shell: help, completion, colours and pipes.

use std::process::Stdio;

use libtest_mimic::Trial;

use crate::reference::Help;
use crate::support::{Backend, Scratch, named_trials, outcome, shell, terminal, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        the_version_is_the_package_s,
        every_command_has_examples_that_it_accepts,
        habits_from_python_get_a_tip,
        bash_completes_commands_flags_and_values,
        every_shell_gets_a_script,
        only_a_terminal_gets_colours_and_no_color_stops_them,
        a_closed_pipe_ends_every_command_quietly,
        a_full_disk_is_an_error,
        a_script_imports_from_its_own_folder,
    ]
}

fn the_version_is_the_package_s() {
    assert_eq!(outcome(tl(Backend::Cpu).arg("--version")).printed(), format!("tl {}\n", env!("CARGO_PKG_VERSION")));
}

/// The examples name files that do not exist, so a valid one stops with status 1 before it does any work.
fn every_command_has_examples_that_it_accepts() {
    let (scratch, top) = (Scratch::new(), Help::of(&[]));
    let pages = top.commands().into_iter().map(|command| (Help::of(&[&command]), command));
    for (help, command) in pages.collect::<Vec<_>>().into_iter().chain([(top, "tl".into())]) {
        let examples: Vec<&str> = help.section("Examples:").collect();
        assert!(!examples.is_empty(), "`{command}` has no examples");
        for example in examples {
            assert!(example.len() <= 80, "too wide for a terminal: {example}");
            let line = example.trim().split("  ").next().unwrap();
            let call = line[line.find("tl ").unwrap_or(0)..].split([')', '|', '>']).next().unwrap();
            let result = outcome(&mut shell(&scratch, call));
            assert!(matches!(result.status, Some(0 | 1)), "{example}: {}", result.stderr);
        }
    }
}

fn habits_from_python_get_a_tip() {
    let scratch = Scratch::with_program("print(arg(\"steps\", 1))");
    let tips = [
        ("tl main.tl", "write 'tl run main.tl'"),
        ("tl run main.tl --steps 3", "write 'steps=VALUE'"),
        ("tl run main.tl --thread 3", "a similar argument exists: '--threads'"),
        ("tl chek main.tl", "a similar subcommand exists: 'check'"),
    ];
    for (line, tip) in tips {
        let result = outcome(&mut shell(&scratch, line));
        assert_eq!((result.status, result.stderr.matches("tip:").count()), (Some(2), 1), "{}", result.stderr);
        assert!(result.stderr.contains(tip), "{}", result.stderr);
    }
}

fn bash_completes_commands_flags_and_values() {
    let scratch = Scratch::new();
    for (typed, expected) in [("ch", "check"), ("run --thr", "--threads"), ("ir --after fu", "fuse")] {
        let script = format!(
            r#"eval "$(tl completions bash)"; COMP_WORDS=(tl {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _tl tl "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        assert_eq!(outcome(&mut shell(&scratch, &script)).printed().trim(), expected);
    }
}

fn every_shell_gets_a_script() {
    for name in ["bash", "elvish", "fish", "powershell", "zsh"] {
        assert!(outcome(tl(Backend::Cpu).args(["completions", name])).printed().contains("threads"), "{name}");
    }
}

fn only_a_terminal_gets_colours_and_no_color_stops_them() {
    let scratch = Scratch::with_program("print(unknown)");
    let is_coloured = |text: String| {
        assert!(text.contains("error") || text.contains("Usage"), "{text}");
        text.contains("\x1b[")
    };
    for line in ["tl run main.tl", "tl run --wrong", "tl --help"] {
        assert!(is_coloured(terminal(&scratch, line)), "{line}");
        assert!(is_coloured(terminal(&scratch, &format!("NO_COLOR= {line}"))), "{line}");
        assert!(!is_coloured(terminal(&scratch, &format!("NO_COLOR=1 {line}"))), "{line}");
        assert!(!is_coloured(terminal(&scratch, &format!("{line} 2>&1 | cat"))), "{line}");
    }
}

fn a_closed_pipe_ends_every_command_quietly() {
    let scratch = Scratch::with_program("while true { print(1) }");
    for line in ["tl run main.tl", "tl ir main.tl", "tl completions zsh", "tl --help", "tl --version"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let result = outcome(shell(&scratch, line).stdout(writer).stderr(Stdio::piped()));
        assert_eq!((result.status, result.stderr.as_str()), (Some(0), ""), "{line}");
    }
}

fn a_full_disk_is_an_error() {
    let scratch = Scratch::with_program("print(1)");
    for line in ["tl run main.tl", "tl ir main.tl", "tl completions zsh"] {
        let result = outcome(&mut shell(&scratch, &format!("{line} > /dev/full")));
        assert!(result.status == Some(1) && result.stderr.contains("cannot print"), "{line}: {}", result.stderr);
    }
}

fn a_script_imports_from_its_own_folder() {
    let scratch = Scratch::with_program("#!/usr/bin/env -S tl run --seed 7\nimport \"lib.tl\" as lib\nlib.draw()\n");
    std::fs::write(scratch.path().join("lib.tl"), "fn draw() => print(rand(arg(\"n\", 1)))").unwrap();
    let run = |line| outcome(&mut shell(&scratch, line)).printed();
    let by_script = run("install main.tl draw && mkdir elsewhere && cd elsewhere && ../draw n=3");
    assert_eq!(by_script, run("tl run main.tl n=3 --seed 7"));
    assert_ne!(by_script, run("tl run main.tl n=3"));
}
