//! The programs in `examples/`. Those with a model fetch it on first use.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::programs::assert_same_output;
use crate::support::{Backend, Outcome, Scratch, named_trials, outcome, root, shell, tl};
use crate::training;

pub fn trials() -> Vec<Trial> {
    named_trials![
        every_example_prints_what_pytorch_does,
        gpt2_runs_on_a_gpu_and_compiles_its_kernels_once,
        gpt2_has_the_same_kernels_for_any_length,
        the_chat_remembers_an_earlier_turn,
        the_search_answers_each_query,
        photos_become_a_table,
    ]
}

/// These need input, and have tests of their own.
const WITH_INPUT: [&str; 3] = ["chat.tl", "search.tl", "photos.tl"];

/// What `examples/NAME.tl` is to print is in `tests/examples/NAME.out`, unless it trains or needs input.
fn every_example_prints_what_pytorch_does() {
    let files = root().join("examples").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|path| !training::EXAMPLES.iter().chain(&WITH_INPUT).any(|name| path.ends_with(name)));
    let examples: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "tl")).collect();
    assert!(examples.len() >= 2);
    for example in examples {
        let expected = root().join("tests/examples").join(example.file_name().unwrap()).with_extension("out");
        let printed = outcome(tl(Backend::Cpu).arg("run").arg(&example)).printed();
        assert_same_output(&std::fs::read_to_string(expected).unwrap(), &printed, 2e-5);
    }
}

fn gpt2_runs_on_a_gpu_and_compiles_its_kernels_once() {
    let scratch = Scratch::new();
    let compiled_for = |arguments: &[&str], expected: &str| {
        let mut command = tl(Backend::Simulator);
        command.env("CUDA_SIM_RECORD", scratch.path().join("record.json"));
        command.env("TL_CACHE_DIR", scratch.path()).args(["run", "examples/gpt2.tl"]).args(arguments);
        assert_eq!(outcome(command.arg("--report").arg(scratch.path().join("report.json"))).printed(), expected);
        scratch.json("report.json")["cuda_kernels"]["compiled"].as_u64().unwrap()
    };
    assert!(compiled_for(&["tokens=4"], " to use a GPU\n") > 0);
    assert_eq!(compiled_for(&["tokens=4", "prompt=One, two,"], " three, four,\n"), 0);

    let launches =
        || scratch.json("record.json").as_array().unwrap().iter().filter(|job| job["kind"] == "kernel").count();
    let for_four_tokens = launches();
    compiled_for(&["tokens=3", "prompt=One, two,"], " three, four\n");
    let last_step = for_four_tokens - launches();
    assert!((12..10 * 12).contains(&last_step), "at most 10 launches a layer, not {last_step} in all");
}

fn gpt2_has_the_same_kernels_for_any_length() {
    let [short, long] = ["tokens=2", "tokens=200"].map(|length| {
        let scratch = Scratch::new();
        let mut command = tl(Backend::Cpu);
        outcome(command.args(["emit", "examples/gpt2.tl", length, "--as", "cuda", "--out"]).arg(scratch.path()))
            .printed();
        scratch.path().read_dir().unwrap().count()
    });
    assert_eq!(short, long);
    assert!((1..24).contains(&short), "twelve layers share their kernels, yet there are {short}");
}

/// A line of bash in `scratch`, where `$EXAMPLES` is the examples' folder.
fn with_examples(scratch: &Scratch, line: &str) -> Outcome {
    outcome(shell(scratch, line).env("EXAMPLES", root().join("examples")))
}

/// The answers are those of transformers.
fn the_chat_remembers_an_earlier_turn() {
    let line = r"printf 'Hi! My name is Ada.\nWhat is my name?\n' | tl run $EXAMPLES/chat.tl temperature=0 tokens=24";
    let result = with_examples(&Scratch::new(), line);
    let greeting = "Hello! My name is Ada. I'm a helpful AI assistant named SmolLM, trained by Hugging Face.";
    assert_eq!(result.stdout, format!("{greeting}\nMy name is Ada.\n"), "{}", result.stderr);
    assert!(result.stderr.ends_with(" a second\n"), "{}", result.stderr);
}

fn the_search_answers_each_query() {
    let line = r"printf 'warranty\npatents\n' | tl run $EXAMPLES/search.tl corpus=$EXAMPLES/licence.txt top=2";
    let printed = with_examples(&Scratch::new(), line).printed();
    let answers = Vec::from_iter(printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!((answers.len(), &answers[0]["lines"]), (2, &json!([175, 144])));
    assert!(answers[1]["texts"][0].as_str().unwrap().to_lowercase().contains("patent"), "{printed}");
}

fn photos_become_a_table() {
    let scratch = Scratch::new();
    let line = "mkdir -p a/b && cp $EXAMPLES/cat.png 'a/b/my, cat.PNG' && touch a/notes.txt \
                && tl run $EXAMPLES/photos.tl folder=a && cat photos.csv";
    let printed = with_examples(&scratch, line).printed();
    let expected = "photos.csv has the classes of 1 pictures\npath,class,probability\n\"a/b/my, cat.PNG\",285,0.9";
    assert!(printed.starts_with(expected), "{printed}");
    assert_eq!(with_examples(&scratch, "tl run $EXAMPLES/photos.tl folder=absent").status, Some(1));
}
