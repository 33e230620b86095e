//! `tl lsp`, message by message. `editors/neovim/test` tries it through a real client.

mod client;

use std::fs;

use fastrand::Rng;
use libtest_mimic::Trial;
use serde_json::{Value, json};

use self::client::{Client, place};
use crate::support::{named_trials, outcome, root, shell};

pub fn trials() -> Vec<Trial> {
    named_trials![
        errors_follow_unsaved_imports,
        hints_show_types_copies_and_waits,
        hover_shows_each_call,
        completion_knows_a_checkpoint,
        rename_keeps_the_meaning,
        nothing_runs_or_is_fetched,
        an_edit_cancels_endless_work,
        no_text_ends_the_server,
    ]
}

#[track_caller]
fn assert_starts(found: Vec<String>, expected: &[&str]) {
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| a.starts_with(b)), "{found:#?}");
}

fn each(list: &Value, show: impl Fn(&Value) -> String) -> Vec<String> {
    list.as_array().unwrap().iter().map(show).collect()
}

fn errors_follow_unsaved_imports() {
    let mut client = Client::start();
    fs::write(client.folder.path().join("my lib.tl"), "fn f(x) => x").unwrap();
    client.edit(
        "main.tl",
        "import \"my lib.tl\" as lib\r\nprint('😀', lib.f(ones(2)))\r\nprint('😀é', nope)\r\nfn unused() => typo",
    );
    assert_starts(client.diagnostics("main.tl"), &["2:13 1 there is no `nope`", "3:15 2 there is no `typo`"]);
    client.edit("my lib.tl", "\u{feff}fn f(x) =>\n x @ ones(3)");
    assert_starts(client.diagnostics("my lib.tl"), &["1:1 1 "]);
    assert_starts(client.diagnostics("main.tl"), &["1:12 1 /", "2:13", "3:15"]);
    client.notify("textDocument/didClose", json!({"textDocument": {"uri": client.uri("my lib.tl")}}));
    assert_starts(client.diagnostics("my lib.tl"), &[]);
}

fn hints_show_types_copies_and_waits() {
    let mut client = Client::start();
    let text = "@cpu let data = randn(8, 256)\nlet w = zeros(256)\nlet total = 0\n@cuda for x in data {\n    let y = x * w + total\n    total += y.sum()\n    print(total)\n}";
    client.edit("main.tl", text);
    let hints = each(&client.at("inlayHint", "main.tl", ""), |it| {
        format!("{}{}", place(&it["position"]), it["label"].as_str().unwrap())
    });
    let types = ["0:13: f32[8, 256] @cpu", "1:5: f32[256] @cuda(0)", "2:9: int", "4:9: f32[256] @cuda(0)"];
    assert_eq!(hints[..4], types);
    assert!(hints[4].starts_with("4:25copy `x` cpu → cuda(0), 1.0 KiB 8 times"), "{hints:#?}");
    assert!(hints[5].ends_with("wait for the GPU, to print, 8 times"), "{hints:#?}");
}

fn hover_shows_each_call() {
    let mut client = Client::start();
    client.edit("main.tl", "# Twice ```as much.\nfn twice(x) => x + x\nprint(twice(ones(2)), twice(ones(3, dtype=i64)).softmax_(0), twice(ones(2)))\nprint(gelu(1.0), ones(2).sum(0, ))");
    let mut hover = |before| client.at("hover", "main.tl", before)["contents"]["value"].as_str().unwrap().to_owned();
    let calls = "twice(x: f32[2] @cpu) -> f32[2] @cpu\ntwice(x: i64[3] @cpu) -> i64[3] @cpu";
    assert_eq!(
        hover("fn tw"),
        format!("```tl\nfn twice(x)\n```\n\n````text\nTwice ```as much.\n````\n\n```tl\n{calls}\n```")
    );
    assert_eq!(hover("=> x"), "```tl\nx: f32[2] @cpu\nx: i64[3] @cpu\n```");
    assert!(hover("gel").starts_with("```tl\nfn gelu(input"));
    let help = client.at("signatureHelp", "main.tl", "sum(0, ");
    assert!(
        help["signatures"][0]["label"].as_str().unwrap().starts_with("sum(") && help["activeParameter"] == 2,
        "{help}"
    );
}

fn completion_knows_a_checkpoint() {
    let mut client = Client::start();
    let save = "echo 'save(\"w.safetensors\", {layers: [{up: ones(2), down: ones(3)}]})' | tl run -";
    outcome(&mut shell(&client.folder, save)).printed();
    client.edit("main.tl", "let w = load('w.safetensors')\nfn f(p) {\n    let y = p.\n    let z = gelu(y, )\n}\nf(w.layers[0])  # w.\nlet v = w.layers[0].");
    let mut labels =
        |before| each(&client.at("completion", "main.tl", before), |it| it["label"].as_str().unwrap().into());
    assert_eq!([labels("= p."), labels("[0].")], [["down", "up"]; 2]);
    assert!(labels("# w.").is_empty());
    let offered = labels("(y, ");
    assert!(["p", "w", "softmax", "while", "approximate="].iter().all(|word| offered.contains(&word.to_string())));
}

fn rename_keeps_the_meaning() {
    let mut client = Client::start();
    let other = "import 'lib.tl' as l\nprint(l.scale(1, by=2))";
    fs::write(client.folder.path().join("other.tl"), other).unwrap();
    client.edit("lib.tl", "import optim\nfn scale(x, by=1) => {by, x: x * by}\nlet by = scale(2, by=abs(3))");
    let mut rename = |before, new: &str| {
        let changes = client.ask("rename", "lib.tl", before, json!({"newName": new})).map_err(|error| error.message)?;
        let edits = changes["changes"].as_object().unwrap().values();
        Ok::<_, String>(
            edits
                .flat_map(|edits| {
                    each(edits, |it| format!("{} {}", place(&it["range"]["start"]), it["newText"].as_str().unwrap()))
                })
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(rename("x, by", "k").unwrap(), ["1:12 k", "1:22 by: k", "1:33 k", "2:18 k", "1:17 k"]);
    assert_eq!(rename("fn sc", "g").unwrap(), ["1:3 g", "2:9 g", "1:8 g"]);
    assert_eq!(rename("opt", "o").unwrap(), ["0:7 optim as o"]);
    for (before, new) in [("x, by", "x"), ("fn sc", "abs"), ("fn sc", "let"), ("ab", "a")] {
        assert!(rename(before, new).is_err(), "{new}");
    }
    for (text, before) in [
        ("import 'lib.tl' as l\nl.scale(1) +", "fn sc"),
        ("import 'lib.tl' as l\nlet f = l.scale\nf(1, by=2)", "x, by"),
    ] {
        client.edit("other.tl", text);
        assert!(client.ask("rename", "lib.tl", before, json!({"newName": "g"})).is_err(), "{text}");
    }
    client.edit("other.tl", other);
    let definition = client.at("definition", "other.tl", "l.sc");
    assert_eq!(
        (definition["uri"].as_str().unwrap(), &*place(&definition["range"]["start"])),
        (&*client.uri("lib.tl"), "1:3")
    );
}

fn nothing_runs_or_is_fetched() {
    let mut client = Client::start();
    let saved = client.folder.path().join("out.txt");
    client.edit(
        "main.tl",
        &format!("save({saved:?}, 'x')\nlet w = load('hf://no/model/model.safetensors')\nprint(w.a)\nexit(3)"),
    );
    assert_starts(client.diagnostics("main.tl"), &["1:8 4 `hf://no/model/model.safetensors` has not been downloaded"]);
    client.edit("main.tl", &format!("save({saved:?}, 'x')\nprint(1)"));
    assert_eq!(client.at("inlayHint", "main.tl", ""), json!([]));
    assert_eq!(client.folder.path().read_dir().unwrap().count(), 0);
}

/// Without cancelling, each of these edits would take as long as the compiler's limit on steps allows.
fn an_edit_cancels_endless_work() {
    let mut client = Client::start();
    for depth in 0..100 {
        client.edit(
            "main.tl",
            &format!("fn f(n) => if n == 0 {{ 0 }} else {{ f(n - 1) + f(n - 1) }}\nprint(f({}))", 60 + depth),
        );
        assert_eq!(client.at("documentSymbol", "main.tl", "")[0]["name"], "f");
    }
    client.edit("main.tl", "nope");
    assert_starts(client.diagnostics("main.tl"), &["0:0 1 there is no `nope`"]);
}

fn no_text_ends_the_server() {
    const METHODS: &str =
        "hover inlayHint completion signatureHelp definition references documentSymbol semanticTokens/full formatting";
    let (mut client, mut rng) = (Client::start(), Rng::with_seed(0));
    [&b"{"[..], b"\xff", br#"{"method": "a", "params": "\ud800"}"#]
        .into_iter()
        .for_each(|payload| client.send_bytes(payload));
    let marks = Vec::from_iter("{}([)]'\"\n\r#=.,@é😀\u{feff}\0 ".chars());
    for _ in 0..10 * std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap()) {
        for name in ["heat.tl", "anomalies.tl", "gaussian_process.tl"] {
            let mut text = Vec::from_iter(fs::read_to_string(root().join("examples").join(name)).unwrap().chars());
            let at = rng.usize(..text.len());
            text.splice(at..text.len().min(at + rng.usize(..20)), rng.choice(&marks).copied());
            client.edit("main.tl", &String::from_iter(&text));
            METHODS.split(' ').for_each(|method| drop(client.at(method, "main.tl", &String::from_iter(&text[..=at]))));
            assert!(
                client.diagnostics("main.tl").iter().all(|it| !it.contains("internal error")),
                "{}",
                String::from_iter(text)
            );
        }
    }
}
