//! The examples that train. Rounding changes where training goes, so they are held to bounds and not to digits.

use std::path::Path;

use libtest_mimic::Trial;

use crate::support::{Backend, Scratch, named_trials, outcome, root, tl};

pub const EXAMPLES: [&str; 4] = ["digits.tl", "small_resnet.tl", "characters.tl", "gaussian_process.tl"];

pub fn trials() -> Vec<Trial> {
    named_trials![
        digits_are_learnt,
        digits_leaves_a_file_only_when_asked,
        characters_are_learnt,
        a_gaussian_process_finds_the_noise_and_the_curve,
        losses_are_logged_and_drawn,
        a_resumed_run_ends_as_an_unbroken_one,
        a_function_that_ignores_its_argument_is_warned_of,
    ]
}

fn example(backend: Backend, name: &str, folder: &Path, arguments: &[&str]) -> String {
    outcome(tl(backend).current_dir(folder).arg("run").arg(root().join("examples").join(name)).args(arguments))
        .printed()
}

fn losses(printed: &str) -> Vec<f64> {
    printed.lines().filter_map(|line| line.split_once(": loss ")?.1.parse().ok()).collect()
}

fn digits_are_learnt() {
    for (name, least_accuracy) in [("digits.tl", 92.0), ("small_resnet.tl", 90.0)] {
        let printed = example(Backend::Cpu, name, root(), &[]);
        assert!(matches!(losses(&printed)[..], [first, .., last] if first > 0.8 && last < 0.1), "{printed}");
        let accuracy = printed.trim_end().strip_suffix('%').unwrap().rsplit_once(' ').unwrap().1;
        assert!(accuracy.parse::<f64>().unwrap() > least_accuracy, "{printed}");
    }
}

fn a_gaussian_process_finds_the_noise_and_the_curve() {
    let printed = example(Backend::Cpu, "gaussian_process.tl", root(), &[]);
    let numbers = |line: &str| Vec::from_iter(line.split([' ', ',', ':']).filter_map(|word| word.parse::<f64>().ok()));
    let lines = Vec::from_iter(printed.lines().map(numbers));
    assert!(lines.len() == 4 && (lines[0][2] - 0.1).abs() < 0.02, "{printed}");
    for line in &lines[1..] {
        let [_, mean, deviation, truth] = line[..] else { panic!("{printed}") };
        assert!(deviation < 0.05 && (mean - truth).abs() < 3.0 * deviation, "{printed}");
    }
}

fn digits_leaves_a_file_only_when_asked() {
    let scratch = Scratch::new();
    std::fs::copy(root().join("examples/digits.csv"), scratch.path().join("digits.csv")).unwrap();
    example(Backend::Cpu, "digits.tl", scratch.path(), &["epochs=1"]);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 1);
    example(Backend::Cpu, "digits.tl", scratch.path(), &["epochs=1", "save=model.safetensors"]);
    assert!(scratch.path().join("model.safetensors").exists());
}

fn characters_are_learnt() {
    let printed = example(Backend::Cpu, "characters.tl", root(), &["steps=100", "length=40"]);
    // The frequencies of the text's bytes alone would give 3.1.
    assert!(matches!(losses(&printed)[..], [_, last] if last < 2.7), "{printed}");
    assert!(printed.split_once("\nThe ").unwrap().1.chars().count() > 30, "{printed}");
}

fn losses_are_logged_and_drawn() {
    for (name, table, arguments) in [
        ("digits.tl", "log.tsv", &["epochs=2"][..]),
        ("characters.tl", "log.csv", &["steps=100", "layers=1", "width=8", "context=4", "batch=2", "length=1"]),
    ] {
        let scratch = Scratch::new();
        let log = format!("log={}", scratch.path().join("log").display());
        let printed = example(Backend::Cpu, name, root(), &[arguments, &[&log]].concat());
        let [table, chart] = [table, "log.svg"].map(|name| std::fs::read_to_string(scratch.path().join(name)).unwrap());
        let logged = table.lines().skip(1).map(|row| row.split([',', '\t']).nth(1).unwrap().parse::<f64>().unwrap());
        let is_as_printed = Vec::from_iter(logged.zip(losses(&printed)).map(|(a, b)| (a - b).abs() < 1e-3));
        assert_eq!(is_as_printed, [true, true], "{table}{printed}");
        assert!(chart.contains("Loss by") && chart.contains("<polyline"), "{chart}");
    }
}

fn a_resumed_run_ends_as_an_unbroken_one() {
    for backend in [Backend::Cpu, Backend::Simulator] {
        let scratch = Scratch::new();
        let run = |file: &str, steps: &str| {
            let path = scratch.path().join(file);
            let checkpoint = format!("checkpoint={}", path.display());
            let arguments = [&checkpoint, steps, "layers=1", "width=8", "context=4", "batch=2", "length=6"];
            (example(backend, "characters.tl", root(), &arguments), std::fs::read(path).unwrap())
        };
        let (printed, saved) = run("unbroken.safetensors", "steps=4");
        assert!(run("resumed.safetensors", "steps=2").1 != saved);
        let resumed = run("resumed.safetensors", "steps=4");
        assert_eq!(resumed.0, format!("resuming after step 2\n{printed}"));
        assert!(resumed.1 == saved, "the checkpoints differ on {backend:?}");
    }
}

fn a_function_that_ignores_its_argument_is_warned_of() {
    let scratch = Scratch::with_program("let w = ones(2)\nfor _ in range(2) { print(grad(fn(p) => w.sum())(w)) }\n");
    let result = outcome(tl(Backend::Cpu).current_dir(scratch.path()).args(["run", "main.tl"]));
    assert_eq!((result.status, result.stdout.as_str()), (Some(0), "[0.0, 0.0]\n[0.0, 0.0]\n"));
    assert_eq!(result.stderr.matches("warning: this gradient is zero").count(), 1, "{}", result.stderr);
    assert!(result.stderr.contains("main.tl:2:27"), "{}", result.stderr);
}
