//! The programs in `tests/programs/`, each run on the CPU and in the simulator.
//!
//! A program prints what its `.out` file holds, floats to 2e-4. Its comments say the rest:
//! - `# flags: ...` adds to the command line, and `# environment: NAME=VALUE` sets a variable;
//! - `# report: 1 <= launches <= 24 and peak < 16 * MiB` must hold for the totals of `--report`;
//! - `# counts: scalar_share <= 0.05` must hold for the simulator's counts;
//! - `# also: NAME=VALUE` runs it in the simulator again with that setting;
//! - `# fails: WORDS`, instead of an `.out` file, is the line of a run-time error that has these words;
//! - `# schedules: 4` runs it in the simulator under that many random schedules too;
//! - `# tiny: 1e-30` is the difference below which floats are equal, 2e-5 if not given.
//!
//! The report must be the one that `tl explain` predicts, unless that says that it is not exact.
//! In the simulator, the report must also match the copies that the driver saw. A program that calls `save` runs in a
//! scratch copy of its folder.

use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Backend, Case, outcome, root};

const UNREPORTED_TOO: [&str; 3] = ["programs/fusion", "programs/errors", "programs/jobs"];

pub fn trials() -> Vec<Trial> {
    let on = |backend: Backend, label: &'static str| {
        Case::all(&root().join("tests/programs")).into_iter().map(move |case| {
            Trial::test(format!("{}/{label}", case.name()), move || {
                run(&case, backend, "latest", &[]);
                // A report times each launch, so only a run without one makes a loop's launches in batches.
                if backend == Backend::Cpu && UNREPORTED_TOO.iter().any(|folder| case.name().starts_with(folder)) {
                    run_and_compare(&case, backend, |_| {});
                }
                if backend == Backend::Simulator {
                    case.marks("also").iter().for_each(|setting| run(&case, backend, "latest", &[setting]));
                }
                let count = case.marks("schedules").first().map_or(0, |count| count.parse().unwrap());
                if backend == Backend::Simulator {
                    (0..count).for_each(|seed| run(&case, backend, &format!("random:{seed}"), &[]));
                }
                Ok(())
            })
        })
    };
    on(Backend::Cpu, "cpu").chain(on(Backend::Simulator, "simulator")).collect()
}

/// Runs the program once `prepare` has added to its command, and checks its output or its error.
fn run_and_compare(case: &Case, backend: Backend, prepare: impl FnOnce(&mut Command)) {
    let (mut command, scratch) = (case.command(backend, "run"), case.scratch_folder());
    if let Some(folder) = &scratch {
        command.current_dir(folder);
    }
    command.envs(case.marks("environment").iter().map(|setting| setting.split_once('=').unwrap()));
    prepare(&mut command);
    let result = outcome(&mut command);
    if let [words] = case.marks("fails")[..] {
        assert_eq!((result.status, result.stdout.as_str()), (Some(1), ""), "{}", result.stderr);
        let (title, shown) = result.stderr.split_once('\n').unwrap();
        assert!(words.split_whitespace().all(|word| title.contains(word)), "{}", result.stderr);
        assert!(shown.contains("# fails:"), "it shows another line: {}", result.stderr);
        return;
    }
    // Without cuBLAS, the run says so.
    assert!(
        result.status == Some(0) && result.stderr.lines().all(|line| line.contains("cuBLAS was not found")),
        "{}",
        result.stderr
    );
    let (printed, tiny) = (result.stdout, case.marks("tiny").first().map_or(2e-5, |tiny| tiny.parse().unwrap()));
    assert_same_output(&std::fs::read_to_string(case.path.with_extension("out")).unwrap(), &printed, tiny);
}

fn run(case: &Case, backend: Backend, schedule: &str, settings: &[&str]) {
    let ([report, counts], fails) =
        ([(); 2].map(|()| tempfile::NamedTempFile::new().unwrap()), !case.marks("fails").is_empty());
    let prediction = (schedule == "latest" && !fails).then(|| predicted_report(case, backend));
    run_and_compare(case, backend, |command| {
        command.envs(settings.iter().map(|setting| setting.split_once('=').unwrap()));
        command
            .env("CUDA_SIM_COUNTS", counts.path())
            .env("CUDA_SIM_SCHEDULE", schedule)
            .arg("--report")
            .arg(report.path());
    });
    if fails {
        return;
    }
    let report: Value = serde_json::from_reader(report).unwrap();
    for claim in case.marks("report").iter().flat_map(|claims| claims.split(" and ")) {
        assert!(
            holds(claim, |name| total(name, &report) as f64),
            "not {claim}: {}\n{}",
            report["transfers"],
            report["peak_bytes"]
        );
    }
    if let Some(prediction) = prediction.filter(|prediction| prediction["exact"] == true) {
        assert_same_counts(&prediction, &report);
    }
    if report["gpus"][0].is_string() {
        let counts = serde_json::from_reader(counts.reopen().unwrap()).unwrap();
        assert_driver_agrees(&report, &counts);
        for claim in case.marks("counts").iter().flat_map(|claims| claims.split(" and ")) {
            assert!(holds(claim, |name| counted(name, &counts)), "not {claim}: {counts:#}");
        }
        if case.name().starts_with("programs/pla") && schedule == "latest" {
            assert_emulation_agrees(case, &report);
        }
    }
}

pub fn predicted_report(case: &Case, backend: Backend) -> Value {
    let (mut command, scratch) = (case.command(backend, "explain"), case.scratch_folder());
    if let Some(folder) = &scratch {
        command.current_dir(folder);
    }
    let report = tempfile::NamedTempFile::new().unwrap();
    command.envs(case.marks("environment").iter().map(|setting| setting.split_once('=').unwrap()));
    outcome(command.arg("--report").arg(report.path())).printed();
    serde_json::from_reader(report).unwrap()
}

#[track_caller]
pub fn assert_same_counts(prediction: &Value, report: &Value) {
    for field in ["transfers", "syncs", "clones", "peak_bytes"] {
        assert_eq!(prediction[field], report[field], "the predicted {field}");
    }
    let launches =
        |report: &Value| Vec::from_iter(report["kernels"].as_array().unwrap().iter().map(|it| it["launches"].clone()));
    assert_eq!(launches(prediction), launches(report), "the predicted launches");
}

fn assert_driver_agrees(report: &Value, counts: &Value) {
    for (kind, from_host, to_host) in
        [("host_to_device", true, false), ("device_to_host", false, true), ("peer", false, false)]
    {
        let is_of_kind = |copy: &&Value| (copy["from"] == "cpu", copy["to"] == "cpu") == (from_host, to_host);
        let copies = || report["transfers"].as_array().unwrap().iter().filter(is_of_kind);
        let sum = |field: &str| copies().map(|copy| copy[field].as_u64().unwrap()).sum::<u64>();
        assert!(
            counts[kind]["count"] == sum("pieces") && counts[kind]["bytes"] == sum("bytes"),
            "{kind}: {counts}\n{report}"
        );
        if kind != "peer" {
            assert_eq!(counts[kind]["pageable"]["count"] == 0, copies().all(|copy| copy["pinned"] == true));
        }
    }
}

/// The interpreter makes the same copies and waits as a GPU.
fn assert_emulation_agrees(case: &Case, on_gpu: &Value) {
    let (mut command, scratch) = (case.command(Backend::Simulator, "run"), case.scratch_folder());
    if let Some(folder) = &scratch {
        command.current_dir(folder);
    }
    let report = tempfile::NamedTempFile::new().unwrap();
    outcome(command.env("TL_GPU", "off").arg("--report").arg(report.path())).printed();
    let report: Value = serde_json::from_reader(report).unwrap();
    assert_eq!((&report["transfers"], &report["syncs"]), (&on_gpu["transfers"], &on_gpu["syncs"]));
}

pub fn assert_same_output(expected: &str, found: &str, tiny: f64) {
    let words = |text: &str| -> Vec<String> {
        let spaced = "[]{},".chars().fold(text.to_owned(), |text, mark| text.replace(mark, &format!(" {mark} ")));
        spaced.split_whitespace().map(str::to_owned).collect()
    };
    let float =
        |word: &str| word.parse::<f64>().ok().filter(|value| value.is_finite() && word.parse::<i128>().is_err());
    let is_close = |(a, b): (f64, f64)| (a - b).abs() <= tiny.max(2e-4 * a.abs().max(b.abs()));
    let is_same = |(a, b): (&String, &String)| a == b || float(a).zip(float(b)).is_some_and(is_close);
    assert_eq!(expected.lines().count(), found.lines().count(), "it printed:\n{found}");
    for (number, (expected, found)) in expected.lines().zip(found.lines()).enumerate() {
        let (a, b) = (words(expected), words(found));
        let matches = a.len() == b.len() && a.iter().zip(&b).all(is_same);
        assert!(matches, "line {}:\nexpected {expected}\n   found {found}", number + 1);
    }
}

/// A chain of comparisons between sums of products.
fn holds(claim: &str, value_of: impl Fn(&str) -> f64) -> bool {
    let words: Vec<&str> = claim.split_whitespace().collect();
    let is_comparison = |word: &&str| ["==", "<", "<=", ">", ">="].contains(word);
    let factor = |word: &&str| match *word {
        "*" => 1.0,
        "KiB" => 1024.0,
        "MiB" => 1024.0 * 1024.0,
        word => word.replace('_', "").parse().unwrap_or_else(|_| value_of(word)),
    };
    let product = |words: &[&str]| words.iter().map(factor).product::<f64>();
    let sides: Vec<f64> =
        words.split(is_comparison).map(|side| side.split(|word| *word == "+").map(product).sum()).collect();
    assert!(sides.len() > 1, "`{claim}` compares nothing");
    words.iter().copied().filter(is_comparison).zip(sides.windows(2)).all(|(comparison, pair)| match comparison {
        "==" => pair[0] == pair[1],
        "<" => pair[0] < pair[1],
        "<=" => pair[0] <= pair[1],
        ">" => pair[0] > pair[1],
        _ => pair[0] >= pair[1],
    })
}

pub fn total(name: &str, report: &Value) -> u64 {
    let entries = |list: &str| report[list].as_array().unwrap().iter();
    let sum = |list: &str, field: &str, keep: fn(&Value) -> bool| {
        entries(list).filter(|entry| keep(entry)).map(|entry| entry[field].as_u64().unwrap()).sum()
    };
    let peak = |prefix: &str| {
        let peaks = report["peak_bytes"].as_object().unwrap().iter();
        peaks
            .filter(|(device, _)| device.starts_with(prefix))
            .map(|(_, bytes)| bytes.as_u64().unwrap())
            .max()
            .unwrap_or(0)
    };
    match name {
        "up_bytes" => sum("transfers", "bytes", |copy| copy["from"] == "cpu"),
        "up_count" => sum("transfers", "count", |copy| copy["from"] == "cpu"),
        "down_bytes" => sum("transfers", "bytes", |copy| copy["to"] == "cpu"),
        "down_count" => sum("transfers", "count", |copy| copy["to"] == "cpu"),
        "peer_bytes" => sum("transfers", "bytes", |copy| copy["from"] != "cpu" && copy["to"] != "cpu"),
        "prefetched_bytes" => sum("transfers", "bytes", |copy| copy["prefetched"] == true),
        "most_chunks" => entries("transfers").map(|copy| copy["chunks"].as_u64().unwrap()).max().unwrap_or(0),
        "first_sync_line" => entries("syncs").map(|sync| sync["line"].as_u64().unwrap()).min().unwrap(),
        "unpinned_count" => sum("transfers", "count", |copy| copy["pinned"] != true),
        "clone_bytes" => sum("clones", "bytes", |_| true),
        "syncs" => sum("syncs", "count", |_| true),
        "launches" => sum("kernels", "launches", |_| true),
        "kernels" => entries("kernels").count() as u64,
        "peak" => peak(""),
        "cpu_peak" => peak("cpu"),
        "gpu_peak" => peak("cuda"),
        "pinned_peak" => peak("pinned"),
        _ => panic!("the report has no total `{name}`"),
    }
}

fn counted(name: &str, counts: &Value) -> f64 {
    let count = |path: &str| counts.pointer(path).and_then(Value::as_f64).unwrap();
    let multiply_adds = ["cublas", "tensor_cores", "scalar"].map(|unit| count(&format!("/multiply_adds/{unit}")));
    match name {
        "scalar_share" => multiply_adds[2] / multiply_adds.iter().sum::<f64>(),
        "bank_conflict_share" => count("/bank_conflicts") / count("/shared_accesses"),
        "read_bytes" => 32.0 * count("/sectors_read"),
        "written_bytes" => 32.0 * count("/sectors_written"),
        "sectors_per_load" => count("/sectors_read") / count("/global_loads"),
        "device_copies" => count("/device_to_device/count"),
        "launches" => count("/launches") + count("/gemms"),
        "gemms" => count("/gemms"),
        _ => panic!("the simulator has no count `{name}`"),
    }
}
