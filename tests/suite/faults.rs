//! Runs that meet too little memory or a failing driver, and one that goes on for long.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use libtest_mimic::Trial;

use crate::support::{Backend, Outcome, Scratch, named_trials, outcome, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        any_call_of_the_driver_may_fail,
        too_little_gpu_memory_names_the_line_and_the_size,
        too_little_host_memory_names_the_line_and_the_size,
        a_million_steps_do_not_grow,
    ]
}

fn run(backend: Backend, scratch: &Scratch) -> Command {
    let mut command = tl(backend);
    command.current_dir(scratch.path()).args(["run", "main.tl", "--device", "cpu"]);
    command
}

/// It has every kind of copy, a prefetch, a residency cache and a product.
const EVERY_KIND_OF_CALL: &str = "
@cpu let data = arange(256.0 * 64).reshape(2, 128, 64) % 7
@pinned let w = arange(64.0 * 64).reshape(64, 64) % 3
@cuda let total = zeros(128, 64)
@cuda for batch in data {
    let before = total
    total[0] = 1
    total += batch @ w + before
    print(total.to(cuda(1))[1, 1])
}";

fn any_call_of_the_driver_may_fail() {
    let scratch = Scratch::with_program(EVERY_KIND_OF_CALL);
    let expected = outcome(&mut run(Backend::Cpu, &scratch)).printed();
    let mut command = run(Backend::Simulator, &scratch);
    assert_eq!(outcome(command.env("CUDA_SIM_COUNTS", "counts.json")).printed(), expected);
    let calls = scratch.json("counts.json")["calls"].as_u64().unwrap();
    assert!(calls > 80, "only {calls}");
    let fault = |failure: String| {
        let mut command = run(Backend::Simulator, &scratch);
        let Outcome { status, stdout, stderr, .. } =
            outcome(command.env("CUDA_SIM_FAIL", &failure).env("TL_GPU", "auto"));
        let has_gone_on = status == Some(0) && stdout == expected;
        let has_said_why = status == Some(1) && expected.starts_with(&stdout) && stderr.contains("error: ");
        let is_clean = (has_gone_on || has_said_why) && !stderr.contains("internal error");
        (!is_clean).then(|| format!("call {failure}: {status:?}\n{stdout}{stderr}"))
    };
    // After status 719, every later call fails too.
    let sticky = (1..=calls).step_by(4).map(|call| format!("{call}=719"));
    let faults: Vec<String> = (1..=calls).map(|call| call.to_string()).chain(sticky).filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[track_caller]
fn assert_runs_out(result: &Outcome, title: &str) {
    assert_eq!((result.status, result.stdout.as_str()), (Some(1), ""), "{}", result.stderr);
    assert!(result.stderr.starts_with(title) && result.stderr.contains("main.tl:2:"), "{}", result.stderr);
}

fn too_little_gpu_memory_names_the_line_and_the_size() {
    let scratch =
        Scratch::with_program("let n = int(rand(1) * 0) + 2 ** 20\n@cuda let x = ones(n).cumsum(0)\nprint(x[7])");
    let title = "error: out of memory on cuda(0): this needs 4.0 MiB more";
    assert_runs_out(&outcome(run(Backend::Simulator, &scratch).env("CUDA_SIM_MEMORY", "5M")), title);
    assert_runs_out(&outcome(run(Backend::Cpu, &scratch).args(["--gpu-memory", "5M"])), title);
}

fn too_little_host_memory_names_the_line_and_the_size() {
    let scratch = Scratch::with_program("let n = 2 ** 40\nlet x = ones(n).cumsum(0)\nprint(x[7])");
    assert_runs_out(&outcome(&mut run(Backend::Cpu, &scratch)), "error: out of memory on cpu: this needs 4.0 TiB more");
}

/// Each step has a residency cache, an upload and a download that nobody waits for. The long last line keeps the process alive.
const MANY_STEPS: &str = r#"
@cpu let data = arange(64.0).reshape(16, 4)
@cuda let x = zeros(4)
@cpu let last = zeros(4)
for step in range(1_000_000) {
    @cuda let x = x / 2 + data[step % 16]
    if step % 16 == 0 {
        @cuda let x = (x * data[step % 5]).cumsum(0) / 100 + data[step % 5]
        last = x.cpu()
    }
    if step % 100_000 == 50_000 { print(last[0]) }
}
print(from_utf8(full([1_000_000], 32, dtype=u8)))
"#;

fn a_million_steps_do_not_grow() {
    let scratch = Scratch::with_program(MANY_STEPS);
    let mut child = run(Backend::Cpu, &scratch).stdout(Stdio::piped()).spawn().unwrap();
    let status = format!("/proc/{}/status", child.id());
    let resident_kibibytes = |_| {
        let status = std::fs::read_to_string(&status).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let sizes: Vec<u64> = lines.by_ref().take(10).map(resident_kibibytes).collect();
    assert_eq!((lines.count(), child.wait().unwrap().code()), (1, Some(0)));
    assert!(sizes[8] <= sizes[0] + 256, "{sizes:?}");
}
