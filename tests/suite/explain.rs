//! `tl explain`, `--profile` and `--trace`, held to what runs really do. `docs/placement.md` holds their wording.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::programs::{assert_same_counts, predicted_report, total};
use crate::support::{Backend, Case, Scratch, named_trials, outcome, root, shell, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        explained_counts_are_those_of_the_run,
        control_flow_and_gradients_can_be_explained,
        explaining_runs_nothing,
        endless_and_deep_loops_are_explained,
        streaming_is_foreseen,
        only_data_makes_a_prediction_inexact,
        a_long_uniform_loop_is_counted_exactly,
        check_and_run_agree_on_what_fits,
        clones_are_shown_with_their_reason,
        a_round_trip_in_a_builtin_is_not_blamed_on_the_program,
        helpers_are_charged_to_their_callers,
        equal_copies_are_summed_up,
        tapes_are_listed_at_the_peak,
        advice_applies,
        a_page_has_its_lanes_and_keeps_text_as_text,
        no_output_overwrites_the_program,
        a_profile_leads_with_the_slowest_line,
        a_trace_has_every_job_in_its_lane,
    ]
}

const BATCHES: &str = "\
@cpu let data = rand(64, 256)
@cuda let w = rand(256, 256)
@cuda for x in batches(data, 16) {
    print((x @ w).sum())
}
";

fn in_shell(source: &str, line: &str) -> (Scratch, String) {
    let scratch = Scratch::with_program(source);
    let printed = outcome(&mut shell(&scratch, line)).printed();
    (scratch, printed)
}

/// The notes of one kind, each on one line.
fn notes(explanation: &str, kind: &str) -> Vec<String> {
    let mut notes = Vec::<String>::new();
    for note in explanation.lines().filter_map(|line| line.trim_start().strip_prefix("│   ")) {
        match note.starts_with(' ') {
            true => *notes.last_mut().unwrap() += &format!(" {}", note.trim_start()),
            false => notes.push(note.to_owned()),
        }
    }
    notes.into_iter().filter(|note| note.starts_with(kind)).collect()
}

/// `None` unless it is exact.
fn times(note: &str) -> Option<u64> {
    match note.rsplit_once(", ")?.1 {
        "once" => Some(1),
        "twice" => Some(2),
        many => many.strip_suffix(" times")?.replace(',', "").parse().ok(),
    }
}

/// The last amount in a note is that of all its copies.
fn bytes(note: &str) -> Option<f64> {
    let words: Vec<&str> = note.split_once(" → ")?.1.split([' ', '(']).collect();
    let unit = |word: &str| ["byte", "KiB", "MiB", "GiB"].iter().position(|unit| word.starts_with(unit));
    words.windows(2).rev().find_map(|pair| Some(pair[0].parse::<f64>().ok()? * 1024_f64.powi(unit(pair[1])? as i32)))
}

fn explained_counts_are_those_of_the_run() {
    let mut exact = 0;
    for case in ["plan", "placement"].iter().flat_map(|folder| Case::all(&root().join("tests/programs").join(folder))) {
        let text = outcome(&mut case.command(Backend::Cpu, "explain")).printed();
        let [launches, syncs] =
            ["kernel", "wait"].map(|kind| notes(&text, kind).iter().map(|note| times(note)).sum::<Option<u64>>());
        let copies = notes(&text, "copy");
        let is_sure =
            |note: &String| !["about", "at most", "iterations", "every iteration"].iter().any(|it| note.contains(it));
        let copied = copies.iter().map(|note| bytes(note).filter(|_| is_sure(note))).sum::<Option<f64>>();
        let (Some(launches), Some(syncs), Some(copied), []) = (launches, syncs, copied, &case.marks("fails")[..])
        else {
            continue;
        };
        let (scratch, folder) = (Scratch::new(), case.scratch_folder());
        let mut run = case.command(Backend::Cpu, "run");
        folder.iter().for_each(|folder| _ = run.current_dir(folder));
        outcome(run.arg("--report").arg(scratch.path().join("report"))).printed();
        let report = scratch.json("report");
        assert_eq!((launches, syncs), (total("launches", &report), total("syncs", &report)), "{text}");
        let sent = ["up_bytes", "down_bytes", "peer_bytes"].map(|name| total(name, &report) as f64).iter().sum::<f64>();
        assert!((copied - sent).abs() <= 0.03 * sent, "{sent} bytes\n{text}");
        exact += 1;
    }
    assert!(exact >= 20, "only {exact} programs have exact counts");
}

fn control_flow_and_gradients_can_be_explained() {
    let scratch = Scratch::new();
    let cases = Case::all(&root().join("tests/programs"));
    for case in cases.iter().filter(|case| ["/language/", "/grad/"].iter().any(|folder| case.name().contains(folder))) {
        let mut command = case.command(Backend::Cpu, "explain");
        let text = outcome(command.env("TL_DEVICE", "cuda").arg("--html").arg(scratch.path().join("page"))).printed();
        let summary = text.rsplit_once("\n\n").unwrap().1;
        assert!(summary.contains("Estimated time") || summary.starts_with("No tensor"), "{text}");
        assert!(!summary.contains("NaN") && !summary.contains("inf"), "{text}");
    }
}

fn explaining_runs_nothing() {
    let (scratch, text) = in_shell("save(\"x.npy\", ones(3))\nprint(6 * 7)\n", "tl explain main.tl");
    assert!(!scratch.path().join("x.npy").exists() && !text.lines().any(|line| line == "42"), "{text}");
}

fn endless_and_deep_loops_are_explained() {
    let deep =
        format!("@cuda let x = ones(2)\n{}x += 1{}\nprint(x)\n", "for _ in range(1000) { ".repeat(6), " }".repeat(6));
    let (_, text) = in_shell(&deep, "tl explain main.tl --html page.html");
    assert!(notes(&text, "kernel")[1].contains("1,000,000,000,000,000,000 times"), "{text}");
    let (_, text) = in_shell("@cuda let x = ones(2)\nwhile true { x += 1; print(x) }\n", "tl explain main.tl");
    assert!(notes(&text, "wait")[0].ends_with("on every iteration of the loop on line 2"), "{text}");
    assert!(text.contains("for each iteration of the loop on line 2") && text.contains("an iteration,"), "{text}");
}

fn streaming_is_foreseen() {
    let scratch = Scratch::new();
    let gpt2 = |verb| {
        let mut command = tl(Backend::Cpu);
        command.args([verb, "examples/gpt2.tl", "home=cpu", "tokens=4", "--gpu-memory", "256M"]);
        command
    };
    let text = outcome(&mut gpt2("explain")).printed();
    assert!(text.lines().nth(1).unwrap().contains("do not all fit on cuda(0)"), "{text}");
    assert!(text.contains("`w.h[*].mlp.c_fc.weight`"), "{text}");
    let [prediction, report] = ["explain", "run"].map(|verb| {
        outcome(gpt2(verb).arg("--report").arg(scratch.path().join("report"))).printed();
        scratch.json("report")
    });
    assert_same_counts(&prediction, &report);
}

/// Each program is held to its prediction where that is exact. This keeps that from being an empty promise.
fn only_data_makes_a_prediction_inexact() {
    let cases = ["plan", "placement"].map(|folder| Case::all(&root().join("tests/programs").join(folder)));
    let cases = Vec::from_iter(cases.iter().flatten().filter(|case| case.marks("fails").is_empty()));
    let exact = cases.iter().filter(|case| predicted_report(case, Backend::Cpu)["exact"] == true).count();
    assert!(3 * exact >= 2 * cases.len(), "only {exact} of {} are exact", cases.len());
    for (source, is_exact) in [
        ("for i in range(9) { if i % 2 == 0 { x[i] += 1 } }", true),
        ("for i in range(9) { if x[i] > 0 { x[i] += 1 } }", false),
        ("while x.sum() < 9 { x += 1 }", false),
        ("x = x[x > 0]", false),
    ] {
        let (scratch, _) = in_shell(&format!("let x = rand(9)\n{source}\nprint(x)"), "tl explain main.tl --report r");
        assert_eq!(scratch.json("r")["exact"], is_exact, "{source}");
    }
}

fn a_long_uniform_loop_is_counted_exactly() {
    let source = "@cpu let data = rand(30000, 2)\n@cuda let x = ones(2)\n@cuda for row in data { x = x.flip(0) + row }\nprint(x)";
    let (scratch, text) = in_shell(source, "tl explain main.tl --report predicted && tl run main.tl --report real");
    assert!(text.contains(", 30,000 times") && !text.contains("about"), "{text}");
    assert_same_counts(&scratch.json("predicted"), &scratch.json("real"));
}

fn check_and_run_agree_on_what_fits() {
    let scratch = Scratch::with_program(
        "import optim\nlet opt = optim.adamw()\n@cuda let w = [rand(256, 256) for _ in range(4)]\nlet state = opt.init(w)\n\
         for step in range(3) { w, state = opt.step(w, grad(fn(w) => (w[0] @ w[1] @ w[2] @ w[3]).sum())(w), state) }\nprint(w[0][0, 0] * 0)",
    );
    outcome(&mut shell(&scratch, "tl run main.tl --report r")).printed();
    let peak = total("gpu_peak", &scratch.json("r"));
    for (verb, budget) in ["check", "run", "explain"].into_iter().flat_map(|verb| [(verb, peak), (verb, peak - 1)]) {
        let result = outcome(&mut shell(&scratch, &format!("tl {verb} main.tl --gpu-memory {budget}")));
        assert_eq!(result.stderr.contains("the tensors on cuda(0) need"), budget < peak, "{verb}: {}", result.stderr);
        assert_eq!(result.status == Some(0), budget == peak);
    }
}

fn clones_are_shown_with_their_reason() {
    let source = "let x, total = rand(512, 512), 0\nfor i in range(50) {\n    let old = x\n    x[i, 0] = 1\n    total += (old @ x[0]).sum() + x.sum()\n}\nprint(total)";
    let (scratch, text) = in_shell(source, "tl explain main.tl");
    assert_eq!(notes(&text, "clone"), ["clone  `x`, 1.0 MiB 50 times (50.0 MiB in all): its old value is used later"]);
    assert!(text.contains("main.tl:4: an update copies all of `x`"), "{text}");
    let profile = outcome(&mut shell(&scratch, "tl run main.tl --profile --report r 2>&1")).printed();
    assert!(profile.contains("Line 4 copies the whole tensor that it updates, since its old value is used later."));
    assert_eq!(scratch.json("r")["clones"], serde_json::json!([{"line": 4, "count": 50, "bytes": 50 << 20}]));
}

fn a_round_trip_in_a_builtin_is_not_blamed_on_the_program() {
    let source =
        "import linalg\n@cuda let x = rand(64, 64)\nfor _ in range(50) { x = linalg.svd(x)[0] + 1 }\nprint(x.sum())";
    let (_, text) = in_shell(source, "tl explain main.tl");
    assert!(text.contains("`svd` has no GPU kernel for this") && !text.contains("drop its `@cpu`"), "{text}");
}

fn helpers_are_charged_to_their_callers() {
    let source = "\
import optim
fn dense(w, x) => tanh(x @ w)
fn loss(p, x) {
    let h = conv2d(x, p.filters).flatten(1)
    h = dense(p.first, h)
    dense(p.second, h).sum()
}
let p, opt = {filters: rand(4, 3, 3, 3), first: rand(144, 32), second: rand(32, 8)}, optim.sgd()
p, _ = opt.step(p, grad(loss)(p, rand(16, 3, 8, 8)), opt.init(p))
save('p.npz', p)
";
    let (scratch, text) = in_shell(source, "tl explain main.tl");
    let line = |number: usize| {
        let from_here = text.split_once(&format!("\n{number:2} │")).unwrap().1;
        notes(from_here.split_once(&format!("\n{:2} │", number + 1)).unwrap().0, "kernel")
    };
    let count =
        |number, words: &[&str]| line(number).iter().filter(|it| words.iter().all(|word| it.contains(word))).count();
    assert_eq!((line(2).len(), count(9, &["matmul"])), (0, 0), "{text}");
    assert_eq!((count(4, &["convolution"]), count(4, &["convolution", "backward"])), (2, 1), "{text}");
    for number in [5, 6] {
        assert!(count(number, &["matmul", "backward, in `dense` on line 2"]) >= 1, "{text}");
        assert!(count(number, &["matmul", "on cpu, in `dense` on line 2"]) == 1, "{text}");
    }
    let profile = outcome(&mut shell(&scratch, "tl run main.tl --profile 2>&1")).printed();
    assert!(["\n4 backward", "\n5 backward", " 5  "].iter().all(|row| profile.contains(row)), "{profile}");
}

fn equal_copies_are_summed_up() {
    let source = "@cuda let x = ones(2)\nfn f(k) { for i in range(10) { let y = x * i + k; print(y) } }\nfor k in [1, 2, 3] { f(k) }";
    let copies = notes(&in_shell(source, "tl explain main.tl").1, "copy");
    assert!(
        copies.len() == 1 && copies[0].contains("`y` cuda(0) → cpu, 8 bytes 30 times (240 bytes in all)"),
        "{copies:?}"
    );
}

fn tapes_are_listed_at_the_peak() {
    let source = "fn f(w) {\n    let h = ones(8, 64)\n    for _ in range(512) { h = tanh(h @ w) }\n    h.sum()\n}\nprint(grad(f)(eye(64)).sum())";
    let text = in_shell(source, "tl explain main.tl").1.replace("\n  ", " ");
    let alive = text.lines().find(|line| line.starts_with("Alive at the peak of cpu")).unwrap();
    assert!(alive.contains(" 1.0 MiB `tape of h`"), "{alive}");
}

fn advice_applies() {
    for (dtype, is_wide) in [("f32", true), ("bf16", false)] {
        let source = format!(
            "@cpu let layers = [randn(1024, 1024, dtype={dtype}) for _ in range(8)]\n@cuda let h = ones(16, 1024, dtype={dtype})\n\
             @cuda for step in range(10) {{ for w in layers {{ h = tanh(h @ w) }} }}\nprint(h[0, 0])"
        );
        let (_, text) = in_shell(&source, "tl explain main.tl --gpu-memory 10M");
        let advice = Vec::from_iter(text.lines().filter(|line| line.contains("fix:"))).concat();
        assert!(advice.contains("allow more") && !advice.contains("@cuda"), "{text}");
        assert_eq!(advice.contains("as f16 or bf16"), is_wide, "{text}");
    }
}

fn a_page_has_its_lanes_and_keeps_text_as_text() {
    let source =
        format!("{BATCHES}# </code><script>alert(1)</script> &amp;\n@cuda let r = {{'\"><img>': data}}\nprint(r)\n");
    let (_, page) =
        in_shell(&source, "mv main.tl '<i>.tl' && tl explain '<i>.tl' --html p.html >/dev/null && cat p.html");
    for lane in ["host", "cuda(0) upload", "cuda(0) compute", "cuda(0) download"] {
        assert!(page.contains(&format!("<div>{lane}</div>")), "{lane}");
    }
    assert!(page.contains("&lt;script&gt;alert(1)&lt;/script&gt; &amp;amp;") && page.contains("1 more iterations"));
    assert!(["<script", "<img", "<i>", "src=", "http:", "https:"].iter().all(|markup| !page.contains(markup)));
}

fn no_output_overwrites_the_program() {
    let scratch = Scratch::with_program(BATCHES);
    for line in ["explain main.tl --html ./main.tl", "run main.tl --trace main.tl", "run main.tl --report main.tl"] {
        let result = outcome(&mut shell(&scratch, &format!("tl {line}")));
        assert!(result.status == Some(2) && result.stderr.contains("is the program itself"), "{}", result.stderr);
    }
    assert_eq!(std::fs::read_to_string(scratch.path().join("main.tl")).unwrap(), BATCHES);
}

fn a_profile_leads_with_the_slowest_line() {
    let (_, text) = in_shell(BATCHES, "tl run main.tl --profile 2>&1 >/dev/null");
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["line", "kernels", "launches", "copies", "bytes", "waiting", "waits", "host"]);
    let in_loop = rows.iter().find(|row| row[0] == "4").unwrap();
    assert_eq!((in_loop[3], &in_loop[6..8], in_loop[10]), ("8", &["64.0", "KiB"][..], "4"), "{text}");
    let seconds = |row: &Vec<&str>| -> f64 {
        let unit = |word| Some(1e-3_f64.powi(["s", "ms", "µs"].iter().position(|unit| *unit == word)? as i32));
        row.windows(2).filter_map(|pair| Some(pair[0].parse::<f64>().ok()? * unit(pair[1])?)).sum()
    };
    assert!(rows[1..4].windows(2).all(|pair| 1.02 * seconds(&pair[0]) >= seconds(&pair[1])), "{text}");
    assert!(text.ends_with("The CPU emulated a GPU, so these times say nothing about one.\n"), "{text}");
}

fn a_trace_has_every_job_in_its_lane() {
    for backend in [Backend::Cpu, Backend::Simulator] {
        let scratch = Scratch::with_program(BATCHES);
        outcome(tl(backend).current_dir(scratch.path()).args(["run", "main.tl", "--trace", "trace"])).printed();
        let trace = scratch.json("trace");
        let events = trace["traceEvents"].as_array().unwrap();
        let jobs = |lane: &str, category: &str| -> Vec<&Value> {
            let track = &events.iter().find(|event| event["args"]["name"] == lane).unwrap()["tid"];
            events.iter().filter(|event| event["tid"] == *track && event["cat"] == category).collect()
        };
        let kernels = jobs("cuda(0) compute", "kernel");
        let copies = [jobs("cuda(0) upload", "copy"), jobs("cuda(0) download", "copy")];
        assert_eq!((kernels.len(), copies[0].len(), copies[1].len(), jobs("host", "wait").len()), (9, 4, 4, 5));
        assert_eq!((&copies[0][0]["name"], &copies[0][0]["args"]["line"]), (&"x".into(), &4.into()));
        let time = |event: &Value, field: &str| event[field].as_f64().unwrap();
        assert!(kernels.iter().all(|kernel| time(kernel, "dur") > 0.0));
        assert!(
            kernels.windows(2).all(|pair| time(pair[0], "ts") + time(pair[0], "dur") <= time(pair[1], "ts") + 0.01)
        );
    }
}
