//! How many GPU launches whole programs take, by `--report`.

use libtest_mimic::Trial;

use crate::support::{Backend, Scratch, named_trials, outcome, root, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        a_llama_decodes_with_at_most_ten_launches_a_layer,
        gpt2_decodes_with_at_most_ten_launches_a_layer,
        an_optimizer_steps_with_one_launch_a_parameter
    ]
}

/// What one more iteration of a loop adds, where `iterations` is the name of the program's argument that counts them.
fn launches_per_iteration(source: &str, iterations: &str) -> u64 {
    let [fewer, more] = [12, 13].map(|count| {
        let scratch = Scratch::with_program(source);
        let mut command = tl(Backend::Cpu);
        command.current_dir(scratch.path()).args(["run", "main.tl", "--device", "cuda", "--report", "report.json"]);
        outcome(command.arg(format!("{iterations}={count}"))).printed();
        let report = scratch.json("report.json");
        let on_gpu = report["kernels"].as_array().unwrap().iter().filter(|kernel| kernel["device"] == "cuda(0)");
        on_gpu.map(|kernel| kernel["launches"].as_u64().unwrap()).sum::<u64>()
    });
    more - fewer
}

/// What comes before and after the layers counts too.
fn gpt2_decodes_with_at_most_ten_launches_a_layer() {
    const LAYERS: u64 = 12;
    let launches = launches_per_iteration(&std::fs::read_to_string(root().join("examples/gpt2.tl")).unwrap(), "tokens");
    assert!((LAYERS..=10 * LAYERS).contains(&launches), "a step takes {launches} launches");
}

/// Two norms, two rotations, attention, and seven products of which three share a launch.
fn a_llama_decodes_with_at_most_ten_launches_a_layer() {
    let [one, two] = [1, 2].map(|layers| launches_per_iteration(&format!("let depth = {layers}{LLAMA}"), "tokens"));
    assert!(two - one <= 10, "a layer takes {} launches", two - one);
}

const LLAMA: &str = r#"
let layers = [{q: randn(96, 64), k: randn(48, 64), v: randn(48, 64), o: randn(64, 96), gate: randn(96, 64), up: randn(96, 64), down: randn(64, 96)} for _ in range(depth)]
fn heads(x: f32[n, _]) => x.reshape(n, -1, 16).transpose(0, 1)
fn rotate(x, angle) {
    let a, b = x.chunk(2, -1)
    cat([a * cos(angle) - b * sin(angle), b * cos(angle) + a * sin(angle)], -1)
}
let x, caches = randn(1, 64), [{k: zeros(3, 32, 16), v: zeros(3, 32, 16)} for _ in layers]
for at in range(arg("tokens", 1)) {
    let angle = at / 100 ** (arange(8) / 8)
    for i, p in enumerate(layers) {
        let h = rms_norm(x, [64])
        caches[i].k[:, at] = rotate(heads(linear(h, p.k)), angle)[:, 0]
        caches[i].v[:, at] = heads(linear(h, p.v))[:, 0]
        let mixed = attention(rotate(heads(linear(h, p.q)), angle), caches[i].k[:, :at + 1], caches[i].v[:, :at + 1])
        x += linear(mixed.transpose(0, 1).reshape(1, -1), p.o)
        h = rms_norm(x, [64])
        x += linear(silu(linear(h, p.gate)) * linear(h, p.up), p.down)
    }
}
print(x.shape, x[0, 0] * 0)
"#;

fn an_optimizer_steps_with_one_launch_a_parameter() {
    for optimizer in ["sgd()", "sgd(momentum=0.9, weight_decay=0.1)", "adam(weight_decay=0.1)", "adamw()"] {
        let source = format!(
            "import optim
            let params = {{w: randn(30, 20), b: randn(20), scale: randn([]), half: randn(7, dtype=bf16)}}
            let grads = tree_map(randn_like, params)
            let opt = optim.{optimizer}
            let state = opt.init(params)
            for step in range(arg(\"steps\", 1)) {{
                params, state = opt.step(params, grads, state, lr=0.1 * cos(step / 20))
            }}
            print(params)"
        );
        let launches = launches_per_iteration(&source, "steps");
        assert!((1..=4).contains(&launches), "{optimizer} takes {launches} launches for 4 parameters");
    }
}
