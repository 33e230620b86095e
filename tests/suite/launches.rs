//! How many GPU launches whole programs take, by `--report`.

use libtest_mimic::Trial;

use crate::support::{Backend, Scratch, named_trials, outcome, root, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![gpt2_decodes_with_at_most_ten_launches_a_layer, an_optimizer_steps_with_one_launch_a_parameter]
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
