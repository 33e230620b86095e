//! What can be counted of the GPU kernels' speed without a GPU: launches, sectors and spills.

use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Backend, Scratch, named_trials, outcome, root, tl};

const ARCHITECTURES: [&str; 3] = ["sm_80", "sm_90", "sm_120"];
const SECTOR_BYTES: f64 = 32.0;

pub fn trials() -> Vec<Trial> {
    named_trials![
        bias_gelu_moves_little,
        masked_softmax_moves_little,
        residual_norm_moves_little,
        adam_update_moves_little,
        a_transpose_moves_little,
        an_optimizer_takes_a_launch_for_each_parameter,
        no_example_spills,
        no_product_of_halves_spills,
        a_missing_cublas_is_noted_once_if_it_would_help,
    ]
}

fn simulator_counts(scratch: &Scratch, arguments: &[&str]) -> Value {
    let mut command = tl(Backend::Simulator);
    command.current_dir(scratch.path()).env("CUDA_SIM_COUNTS", "counts.json");
    outcome(command.args(["run", "main.tl"]).args(arguments)).printed();
    scratch.json("counts.json")
}

/// `result` takes one launch, and touches little more than it would by reading and writing each element once.
/// The simulator has no cache, so a bias counts each time that it is read.
fn assert_moves_little(operands: &str, result: &str) {
    let program =
        format!("let p = load(\"in.safetensors\")\n@cuda let result = {result}\nsave(\"out.safetensors\", result)\n");
    let scratch = Scratch::with_program(&program);
    std::fs::write(scratch.path().join("make.tl"), format!("save(\"in.safetensors\", {{{operands}}})\n")).unwrap();
    outcome(tl(Backend::Cpu).current_dir(scratch.path()).args(["run", "make.tl"])).printed();
    // Otherwise a large upload is cut into chunks, with a launch for each.
    let counts = simulator_counts(&scratch, &["--overlap", "off"]);
    let number = |value: &Value| value.as_f64().unwrap();
    let fewest =
        (number(&counts["host_to_device"]["bytes"]) + number(&counts["device_to_host"]["bytes"])) / SECTOR_BYTES;
    let ratio = (number(&counts["sectors_read"]) + number(&counts["sectors_written"])) / fewest;
    println!("{ratio:.3} times the fewest sectors");
    assert!(counts["launches"] == 1 && (1.0..=1.1).contains(&ratio), "{ratio} times the fewest sectors: {counts:#}");
}

fn bias_gelu_moves_little() {
    let operands = "x: rand(4096, 3072), gain: rand(3072), b: rand(3072)";
    assert_moves_little(operands, r#"{y: gelu(p.x * p.gain + p.b, approximate="tanh")}"#);
}

fn masked_softmax_moves_little() {
    assert_moves_little("x: rand(12, 1024, 1024), mask: rand(1024, 1024)", "{y: softmax(p.x * 0.125 + p.mask, -1)}");
}

fn residual_norm_moves_little() {
    let operands = "x: rand(8192, 768), skip: rand(8192, 768), gain: rand(768), b: rand(768)";
    assert_moves_little(operands, "{y: layer_norm(p.x + p.skip, [768], p.gain, p.b)}");
}

fn adam_update_moves_little() {
    let operands = ["w", "g", "m", "v"].map(|name| format!("{name}: rand(400_001)")).join(", ");
    let (m, v) = ("(0.9 * p.m + 0.1 * p.g)", "(0.999 * abs(p.v) + 0.001 * p.g * p.g)");
    assert_moves_little(&operands, &format!("{{w: p.w - 0.001 * {m} / (sqrt({v}) + 1e-8), m: {m}, v: {v}}}"));
}

/// With no arithmetic, it would not go to the GPU at all.
fn a_transpose_moves_little() {
    assert_moves_little("x: rand(1000, 600)", "{y: -p.x.T}");
}

fn an_optimizer_takes_a_launch_for_each_parameter() {
    let scratch = Scratch::with_program(OPTIMIZER);
    let [few, more] =
        ["steps=20", "steps=21"].map(|steps| simulator_counts(&scratch, &[steps])["launches"].as_u64().unwrap());
    assert_eq!(more - few, 3);
}

const OPTIMIZER: &str = r#"
import optim
let opt, w = optim.adamw(), [randn(40, 50), randn(50), randn(50, 3)]
let g = tree_map(fn(p) => randn(p.shape), w)
let state = opt.init(w)
for _ in range(arg("steps", 1)) { w, state = opt.step(w, g, state) }
print(w[0].sum() + w[1].sum() + w[2].sum())
"#;

/// By NVRTC's own report, of every kernel of the example.
fn assert_no_spills(example: &Path, architectures: &[&str]) {
    let scratch = Scratch::new();
    let mut emit = tl(Backend::Cpu);
    emit.env("TL_DEVICE", "cuda").arg("emit").arg(example).args(["--as", "cuda", "--out"]);
    outcome(emit.arg(scratch.path())).printed();
    let files: Vec<_> = scratch.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    for architecture in architectures {
        let mut command = Command::new(root().join("tests/cuda-sim/run"));
        command.args(["python3", "-B"]).arg(root().join("tests/suite/spills.py")).arg(architecture).args(&files);
        let report = outcome(&mut command);
        let (clean, spilling): (Vec<_>, Vec<_>) = (report.stdout.lines().filter(|line| line.contains("spill")))
            .partition(|line| line.ends_with(" 0 bytes spill stores, 0 bytes spill loads"));
        let name = example.display();
        assert!(report.status == Some(0) && clean.len() >= files.len().max(1), "{name}: {}", report.stderr);
        assert!(spilling.is_empty(), "{name} spills on {architecture}: {spilling:#?}\n{}", report.stdout);
        println!("{name}: none of {} entry points spills on {architecture}", clean.len());
    }
}

fn no_product_of_halves_spills() {
    assert_no_spills(&Scratch::with_program(WIDEST_HALVES).path().join("main.tl"), &ARCHITECTURES);
}

/// The shapes that take the most registers.
const WIDEST_HALVES: &str = r#"
let w = load("missing.npz", like={q: zeros(8, 999, 128), x: zeros(2048, 2048), images: zeros(8, 128, 56, 56)}).to(bf16)
let attended = fn(a) => scaled_dot_product_attention(a, a, a, w.x[:999, :999] > 0, 0.1, true).float().sum()
save("out.safetensors", [grad(attended)(w.q), gelu(w.x @ w.x + w.x), conv2d(w.images, w.images[0, :, :3, :3].expand(128, -1, -1, -1))])
"#;

fn a_missing_cublas_is_noted_once_if_it_would_help() {
    let notes = |side: &str, cublas: &str| {
        let scratch = Scratch::with_program(
            "let x = rand(arg(\"side\", 1), 64)\nprint((x.T @ x).shape, (x @ x.T).amin() >= 0)\n",
        );
        let mut command = tl(Backend::Simulator);
        let run = outcome(command.current_dir(scratch.path()).env("TL_CUBLAS", cublas).args(["run", "main.tl", side]));
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        run.stderr.matches("large products use tl's own kernels").count()
    };
    assert_eq!([notes("side=128", "/nowhere"), notes("side=8", "/nowhere"), notes("side=128", "")], [1, 0, 0]);
}

/// Each architecture takes two minutes, so the others are checked only on request.
fn no_example_spills() {
    let architectures = if std::env::var_os("ALL_ARCHITECTURES").is_some() { &ARCHITECTURES[..] } else { &["sm_90"] };
    let files = root().join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for example in files.filter(|path| path.extension().is_some_and(|extension| extension == "tl")) {
        assert_no_spills(&example, architectures);
    }
}
