//! Flags, exit statuses, and what happens without a GPU.

use std::io::Write;
use std::process::{Command, Stdio};

use libtest_mimic::Trial;

use crate::programs::total;
use crate::support::{Backend, Outcome, Scratch, named_trials, outcome, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        a_wrong_command_line_exits_with_2,
        a_program_comes_from_standard_input,
        check_runs_nothing,
        a_missing_file_is_named,
        a_missing_gpu_is_emulated_or_refused,
        auto_chooses_a_gpu_that_works,
        emit_writes_a_file_for_each_gpu_kernel,
        the_report_has_the_copies_that_the_driver_saw,
        threads_change_no_result,
    ]
}

const ON_GPU: &str = "@cpu let x = arange(4.0)\n@cuda let y = x * 2\nprint(y, y.device)\n";
const ON_GPU_PRINTS: &str = "[0.0, 2.0, 4.0, 6.0] cuda(0)\n";

/// `tl VERB main.tl ARGUMENTS...`, where `main.tl` holds `source`.
fn with_source(mut command: Command, source: &str, verb: &str, arguments: &[&str]) -> Outcome {
    let scratch = Scratch::with_program(source);
    outcome(command.current_dir(scratch.path()).args([verb, "main.tl"]).args(arguments))
}

fn a_wrong_command_line_exits_with_2() {
    let wrong: [&[&str]; 8] = [
        &["--device", "gpu"],
        &["--device", "cuda:-1"],
        &["--gpu", "maybe"],
        &["--threads", "0"],
        &["steps"],
        &["steps=many"],
        &["stepz=3"],
        &["steps=3", "steps=4"],
    ];
    let run = |arguments| with_source(tl(Backend::Cpu), "print(arg(\"steps\", 1))", "run", arguments);
    for arguments in wrong {
        let result = run(arguments);
        assert_eq!((result.status, result.stdout.as_str()), (Some(2), ""), "{arguments:?}: {}", result.stderr);
    }
    assert_eq!(run(&["--threads", "1", "steps=3", "--device", "cuda:1"]).printed(), "3\n");
}

fn a_program_comes_from_standard_input() {
    let mut child = tl(Backend::Cpu).args(["run", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"print(arange(3) + 1)").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"[1, 2, 3]\n");
}

fn check_runs_nothing() {
    assert_eq!(with_source(tl(Backend::Cpu), ON_GPU, "check", &[]).printed(), "");
}

fn a_missing_file_is_named() {
    let result = outcome(tl(Backend::Cpu).args(["run", "no_such_model.tl"]));
    assert!(result.status == Some(1) && result.stderr.contains("no_such_model.tl"), "{}", result.stderr);
}

fn a_missing_gpu_is_emulated_or_refused() {
    let run = |policy| {
        let mut command = tl(Backend::Simulator);
        command.env("CUDA_SIM_GPUS", "0");
        with_source(command, ON_GPU, "run", &["--gpu", policy])
    };
    assert_eq!(run("off").printed(), ON_GPU_PRINTS);

    let auto = run("auto");
    assert_eq!((auto.status, auto.stdout.as_str(), auto.stderr.lines().count()), (Some(0), ON_GPU_PRINTS, 1));
    assert!(auto.stderr.contains("cuda(0) on the CPU"), "{}", auto.stderr);

    let required = run("require");
    assert_eq!((required.status, required.stdout.as_str()), (Some(1), ""));
    assert!(required.stderr.contains("cuda(0) cannot be used") && required.stderr.contains("main.tl:2"));
}

fn auto_chooses_a_gpu_that_works() {
    for (gpus, expected) in [("1", "cuda(0)\n"), ("0", "cpu\n")] {
        let mut command = tl(Backend::Simulator);
        command.env("CUDA_SIM_GPUS", gpus);
        let result = with_source(command, "print(ones(1).device)", "run", &["--device", "auto", "--gpu", "auto"]);
        assert_eq!(result.printed(), expected);
    }
}

fn emit_writes_a_file_for_each_gpu_kernel() {
    let scratch = Scratch::with_program(ON_GPU);
    for (format, file, mark) in
        [("cuda", "k1.cu", "__global__"), ("ptx", "k1.ptx", "sm_80"), ("cubin", "k1.cubin", "ELF")]
    {
        // The simulator is used only because it provides NVRTC.
        let mut command = tl(Backend::Simulator);
        command.env("CUDA_SIM_GPUS", "0").current_dir(scratch.path());
        outcome(command.args(["emit", "main.tl", "--as", format, "--arch", "sm_80", "--out", format])).printed();
        assert_eq!(scratch.path().join(format).read_dir().unwrap().count(), 1, "the CPU's kernel is left out");
        let contents = std::fs::read(scratch.path().join(format).join(file)).unwrap();
        assert!(String::from_utf8_lossy(&contents).contains(mark));
    }
}

fn the_report_has_the_copies_that_the_driver_saw() {
    let source = "@cpu let data = arange(60.0).reshape(6, 10)\nfor i in range(6) { print(@cuda { data[i].sum() }) }";
    let scratch = Scratch::with_program(source);
    let [emulated, simulated] = [Backend::Cpu, Backend::Simulator].map(|backend| {
        let mut command = tl(backend);
        command.current_dir(scratch.path()).env("CUDA_SIM_COUNTS", "counts.json");
        outcome(command.args(["run", "main.tl", "--report", "report.json"])).printed();
        scratch.json("report.json")
    });
    assert_eq!((&emulated["transfers"], &emulated["syncs"]), (&simulated["transfers"], &simulated["syncs"]));
    assert_eq!([&emulated, &simulated].map(|report| report["gpus"].as_array().unwrap().len()), [0, 1]);
    let totals = ["up_count", "up_bytes", "down_count", "down_bytes"].map(|name| total(name, &simulated));
    let counts = scratch.json("counts.json");
    let seen = ["host_to_device", "device_to_host"]
        .map(|way| ["count", "bytes"].map(|field| counts[way]["pinned"][field].as_u64()));
    assert_eq!(totals, [6, 240, 6, 24]);
    assert_eq!(seen.concat(), totals.map(Some));
}

fn threads_change_no_result() {
    let source =
        "let x = arange(3_000_000).reshape(3000, 1000) % 1009\nprint(x.sum(), (x[:200] @ x[:1000]).sum(), x.argmax())";
    let [one, several] =
        ["1", "5"].map(|threads| with_source(tl(Backend::Cpu), source, "run", &["--threads", threads]).printed());
    assert_eq!(one, several);
    assert!(one.ends_with(" 1008\n"), "{one}");
}
