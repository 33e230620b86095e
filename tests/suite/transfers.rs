//! What the transfer planner promises, held to what the simulated driver saw.

use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::programs::{assert_same_output, total};
use crate::support::{Backend, Case, Scratch, named_trials, outcome, root, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        the_next_batch_travels_under_the_kernels_of_a_training_loop,
        the_next_batch_is_sent_before_the_host_waits,
        without_overlap_every_copy_waits_for_the_kernels_before_it,
        gpus_without_peer_access_copy_through_the_host,
        a_run_goes_on_when_pinning_fails,
        a_model_larger_than_the_card_is_streamed,
        tensors_placed_on_too_small_a_card_are_refused_before_the_run,
        a_wrong_memory_size_is_a_wrong_command_line,
    ]
}

/// A run in the simulator.
struct Seen {
    stderr: String,
    report: Value,
    counts: Value,
    record: Vec<Value>,
}

fn case(name: &str) -> Case {
    let mut cases = Case::all(&root().join("tests/programs")).into_iter();
    cases.find(|case| case.name() == format!("programs/{name}")).unwrap()
}

fn watch(command: &mut Command, expected: &str) -> Seen {
    let scratch = Scratch::new();
    let file = |name: &str| scratch.path().join(name);
    command.env("CUDA_SIM_COUNTS", file("counts")).env("CUDA_SIM_RECORD", file("record"));
    let result = outcome(command.arg("--report").arg(file("report")));
    assert_eq!(result.status, Some(0), "{}", result.stderr);
    assert_same_output(expected, &result.stdout, 2e-5);
    let record = scratch.json("record").as_array().unwrap().clone();
    Seen { stderr: result.stderr, report: scratch.json("report"), counts: scratch.json("counts"), record }
}

fn watch_case(name: &str, flags: &[&str], settings: &[(&str, &str)]) -> Seen {
    let case = case(name);
    let expected = std::fs::read_to_string(case.path.with_extension("out")).unwrap();
    watch(case.command(Backend::Simulator, "run").args(flags).envs(settings.iter().copied()), &expected)
}

fn is_kernel(entry: &&Value) -> bool {
    entry["kind"] == "kernel" || entry["kind"] == "gemm"
}

impl Seen {
    /// For each upload, how many of the kernels that were queued before it it does not come after.
    fn kernels_to_run_under(&self) -> Vec<usize> {
        let uploads = self.record.iter().enumerate().filter(|(_, entry)| entry["kind"] == "upload");
        let is_after = |later: &Value, job: &Value| {
            later["after"][job["stream"].as_u64().unwrap() as usize].as_u64() >= job["place"].as_u64()
        };
        let earlier_kernels = |position: usize| self.record[..position].iter().filter(is_kernel);
        uploads.map(|(at, upload)| earlier_kernels(at).filter(|kernel| !is_after(upload, kernel)).count()).collect()
    }

    fn kernels_per_iteration(&self, iterations: usize) -> usize {
        self.record.iter().filter(is_kernel).count() / iterations
    }
}

fn the_next_batch_travels_under_the_kernels_of_a_training_loop() {
    let seen = watch_case("plan/training_loop", &[], &[]);
    let (free, an_iteration) = (seen.kernels_to_run_under(), seen.kernels_per_iteration(48));
    assert_eq!(free.len(), 2 * 48);
    // An epoch's first iteration follows a `print`.
    for epoch in free.chunks(2 * 16) {
        assert!(
            epoch[2..].iter().all(|&kernels| kernels >= an_iteration),
            "{an_iteration} an iteration, and {epoch:?}"
        );
    }
    // Inside an epoch nothing comes back, and the host waits only for staging that an upload has left.
    let downloads: Vec<&Value> = seen.record.iter().filter(|entry| entry["kind"] == "download").collect();
    assert_eq!(downloads.len(), 3);
    let uploading = &seen.record.iter().find(|entry| entry["kind"] == "upload").unwrap()["stream"];
    for epoch in seen.record.split(|entry| entry["kind"] == "download").take(3) {
        let mut waits =
            epoch.iter().skip_while(|entry| entry["kind"] != "upload").filter(|entry| entry["kind"] == "wait");
        assert!(waits.all(|wait| wait["stream"] == *uploading));
    }
}

fn the_next_batch_is_sent_before_the_host_waits() {
    let seen = watch_case("plan/sent_ahead_of_a_wait", &[], &[]);
    let (free, an_iteration) = (seen.kernels_to_run_under(), seen.kernels_per_iteration(8));
    assert_eq!(free.len(), 2 * 8);
    assert!(free[2..].iter().all(|&kernels| kernels + 1 >= an_iteration), "{an_iteration} an iteration, and {free:?}");
}

fn without_overlap_every_copy_waits_for_the_kernels_before_it() {
    let seen = watch_case("plan/sent_ahead_of_a_wait", &["--overlap", "off"], &[]);
    assert_eq!(seen.kernels_to_run_under(), [0; 2 * 8]);
    assert_eq!(total("prefetched_bytes", &seen.report), 0);
}

fn gpus_without_peer_access_copy_through_the_host() {
    let direct = watch_case("placement/two_gpus", &[], &[]);
    let bytes = total("peer_bytes", &direct.report);
    assert!(bytes > 0 && direct.counts["peer"]["bytes"] == bytes);
    for (pin, schedule) in [("auto", "latest"), ("auto", "random:1"), ("none", "random:2")] {
        let settings = [("CUDA_SIM_PEER", "0"), ("CUDA_SIM_SCHEDULE", schedule)];
        let staged = watch_case("placement/two_gpus", &["--pin", pin], &settings);
        assert_eq!(staged.counts["peer"]["bytes"], 0);
        assert_eq!(staged.counts["host_to_device"]["bytes"], total("up_bytes", &staged.report) + bytes);
    }
    // The interpreter emulates the second.
    let mut command = case("placement/two_gpus").command(Backend::Simulator, "run");
    let expected = std::fs::read_to_string(root().join("tests/programs/placement/two_gpus.out")).unwrap();
    let mixed = watch(command.env("CUDA_SIM_GPUS", "1").env("TL_GPU", "auto"), &expected);
    assert!(mixed.stderr.starts_with("note: running the parts for cuda(1) on the CPU"), "{}", mixed.stderr);
}

fn a_run_goes_on_when_pinning_fails() {
    for name in ["plan/sent_ahead_of_a_wait", "placement/pinned_is_staged_once"] {
        let seen = watch_case(name, &[], &[("CUDA_SIM_PINNED", "2K")]);
        assert!(seen.stderr.starts_with("note: cannot pin ") && seen.stderr.lines().count() == 1, "{}", seen.stderr);
        assert!(total("unpinned_count", &seen.report) > 0);
        assert_ne!(seen.counts["host_to_device"]["pageable"]["count"], 0);
    }
}

fn a_model_larger_than_the_card_is_streamed() {
    for flags in [&["--gpu-memory", "256M"][..], &[]] {
        let mut command = tl(Backend::Simulator);
        command.args(["run", "examples/gpt2.tl", "home=cpu", "tokens=2"]).args(flags).env("CUDA_SIM_MEMORY", "256M");
        let seen = watch(&mut command, " to use\n");
        assert!(total("pinned_peak", &seen.report) <= 64 << 20);
        assert!(10 * total("prefetched_bytes", &seen.report) >= 8 * total("up_bytes", &seen.report));
    }
}

fn tensors_placed_on_too_small_a_card_are_refused_before_the_run() {
    let result = outcome(tl(Backend::Simulator).args(["run", "examples/gpt2.tl"]).env("CUDA_SIM_MEMORY", "256M"));
    assert_eq!((result.status, result.stdout.as_str()), (Some(1), ""));
    assert!(result.stderr.contains("wte.weight` is the largest, at 147.2 MiB"), "{}", result.stderr);
}

fn a_wrong_memory_size_is_a_wrong_command_line() {
    for size in ["0", "1.5G", "8GB", "G", "99999999999T"] {
        let result = outcome(tl(Backend::Cpu).args(["check", "examples/heat.tl", "--gpu-memory", size]));
        assert!(result.status == Some(2) && result.stderr.contains("as in 300M or 8G"), "{}", result.stderr);
    }
}
