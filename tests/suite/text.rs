//! Text, folders, tables and streams, where a test needs more than a program and its output.

use std::fs;

use libtest_mimic::Trial;

use crate::conversation::Conversation;
use crate::support::{Backend, Outcome, Scratch, named_trials, outcome, shell, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        a_kill_leaves_whole_rows,
        appending_follows_the_header_and_refuses_other_columns,
        a_bad_file_in_a_loop_is_named_and_earlier_rows_stay,
        glob_has_pythons_rules,
        names_stay_text_in_a_chart,
        a_template_is_bounded_and_reaches_no_file,
        exit_gives_its_status_after_what_was_printed,
        only_the_program_is_main,
        each_line_is_answered_before_the_next_is_read,
        memory_does_not_grow_with_standard_input,
        now_counts_the_work_before_it,
        the_repl_keeps_a_list_of_strings,
        habits_get_their_spelling,
    ]
}

fn with_files(source: &str, files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::with_program(source);
    for (name, text) in files {
        let path = scratch.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    scratch
}

fn run(scratch: &Scratch) -> Outcome {
    outcome(&mut shell(scratch, "tl run main.tl"))
}

fn read(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.path().join(name)).unwrap()
}

#[track_caller]
fn assert_fails(result: &Outcome, words: &[&str]) {
    assert_eq!(result.status, Some(1), "{}", result.stderr);
    assert!(words.iter().all(|word| result.stderr.contains(word)), "{}", result.stderr);
}

fn a_kill_leaves_whole_rows() {
    let scratch = Scratch::with_program(
        "let rows = {a: arange(20000), b: full([20000], 7)}\nwhile true { save('log.csv', rows, append=true) }",
    );
    let path = scratch.path().join("log.csv");
    for _ in 0..10 {
        let size = || path.metadata().map_or(0, |found| found.len());
        let (before, mut command) = (size(), tl(Backend::Cpu));
        let mut child = command.current_dir(scratch.path()).args(["run", "main.tl"]).spawn().unwrap();
        // The size changes while a write is under way.
        while size() == before && child.try_wait().unwrap().is_none() {}
        child.kill().and_then(|()| child.wait()).unwrap();
        // The write has ended once the file's lock is free.
        fs::File::open(&path).unwrap().lock().unwrap();
        assert!(read(&scratch, "log.csv").ends_with("\n19999,7\n"));
    }
    assert_eq!(read(&scratch, "log.csv").lines().count() % 20000, 1);
}

fn appending_follows_the_header_and_refuses_other_columns() {
    let source = "save('t.csv', {a: 3, b: '=1+1'}, append=true)\nsave('t.csv', {a: 4, c: 'z'}, append=true)";
    let scratch = with_files(source, &[("t.csv", "\u{feff}b,a\r\nx,1")]);
    assert_fails(&run(&scratch), &["t.csv", "its columns are `b`, `a`, not `a`, `c`", "main.tl:2"]);
    assert_eq!(read(&scratch, "t.csv"), "\u{feff}b,a\r\nx,1\n'=1+1,3\n");
}

fn a_bad_file_in_a_loop_is_named_and_earlier_rows_stay() {
    for (ending, good, bad) in
        [("csv", "n\n1\n2\n", "n\n1\nmany\n"), ("jsonl", "{\"n\": 3}\n", "{\"n\": 1}\n\n{\"n\":\n")]
    {
        let source =
            "for path in glob('in/*') { save('out.csv', {n: load(path, like={n: i64[_]}).n.sum()}, append=true) }";
        let [first, second] = ["a", "b"].map(|name| format!("in/{name}.{ending}"));
        let scratch = with_files(source, &[(&first, good), (&second, bad)]);
        assert_fails(&run(&scratch), &[&second, "row 3"]);
        assert_eq!(read(&scratch, "out.csv"), "n\n3\n");
    }
}

fn glob_has_pythons_rules() {
    let files = ["d/b.txt", "d/a.txt", "d/A.TXT", "d/.hidden.txt", "d/e/c.txt", "d/.git/x.txt"].map(|name| (name, ""));
    for (pattern, found) in [
        ("d/*.txt", "d/a.txt d/b.txt"),
        ("./d/**/*.txt", "./d/a.txt ./d/b.txt ./d/e/c.txt"),
        ("d/**", "d/A.TXT d/a.txt d/b.txt d/e d/e/c.txt"),
        ("d/.*.txt", "d/.hidden.txt"),
        ("d/[ab].tx?", "d/a.txt d/b.txt"),
        ("absent/*", ""),
    ] {
        let scratch = with_files(&format!("print(' '.join(glob('{pattern}')))"), &files);
        assert_eq!(run(&scratch).printed().trim_end(), found, "{pattern}");
    }
}

fn names_stay_text_in_a_chart() {
    let source = "plot('c.svg', {'<script>a</script>': tensor([1.0, nan, 3.0, 2.0])}, title='a & <b>\\u0001')";
    let scratch = Scratch::with_program(source);
    run(&scratch).printed();
    let chart = read(&scratch, "c.svg");
    assert!(chart.contains("&lt;script&gt;a&lt;/script&gt;") && chart.contains("a &amp; &lt;b&gt;"), "{chart}");
    assert!(!chart.contains("<script") && !chart.contains('\u{1}') && !chart.contains("NaN"), "{chart}");
}

fn a_template_is_bounded_and_reaches_no_file() {
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    for (template, reason) in [
        ("{% include 'secret.txt' %}", "chat_template.jinja"),
        (endless, "more than 20000000 steps"),
        (&" ".repeat(2 << 20), "longer than 1 MiB"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
    ] {
        let files = [
            ("tokenizer.json", r#"{"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}}"#),
            ("chat_template.jinja", template),
            ("secret.txt", "swordfish"),
        ];
        let result =
            run(&with_files("print(tokenizer('tokenizer.json').chat([{role: 'user', content: 'a'}]))", &files));
        assert_fails(&result, &[reason]);
        assert!(result.stdout.is_empty() && !result.stderr.contains("swordfish"));
    }
}

fn exit_gives_its_status_after_what_was_printed() {
    let source = "for i in range(9) {\n print(i)\n if rand(1).sum() + i > 1 { print('bad', file=stderr); exit(3) }\n}";
    let result = run(&Scratch::with_program(source));
    assert_eq!((result.status, &*result.stdout, &*result.stderr), (Some(3), "0\n1\n", "bad\n"));
    assert_eq!(run(&Scratch::with_program("print(1)\nexit()\nprint(2)")).printed(), "1\n");
}

fn only_the_program_is_main() {
    let library = "let at_import = is_main\nfn when_called() => is_main";
    let source = "import 'lib.tl' as lib\nprint(is_main, lib.at_import, lib.when_called())";
    assert_eq!(run(&with_files(source, &[("lib.tl", library)])).printed(), "true false false\n");
}

fn each_line_is_answered_before_the_next_is_read() {
    let scratch = Scratch::with_program("for line in lines('-') { print(ones(2).cuda() * float(line), end=';') }");
    let mut talk = Conversation::with_pipes(&mut shell(&scratch, "tl run main.tl"));
    for (line, answer) in [("2\n", "[2.0, 2.0];"), ("0.5\r\n", "[0.5, 0.5];")] {
        talk.send(line);
        assert_eq!(talk.wait_for(";"), answer);
    }
    assert_eq!(talk.end(), (Some(0), String::new()));
}

fn memory_does_not_grow_with_standard_input() {
    let source = "for line in lines('-') { if utf8(line.upper()).sum() == 0 { print('empty') } }";
    let scratch = Scratch::with_program(source);
    let mut talk = Conversation::with_pipes(&mut shell(&scratch, "exec tl run main.tl"));
    let [before, after] = [100, 20_000].map(|count| {
        talk.send(&(("a".repeat(2000) + "\n").repeat(count) + "\n"));
        talk.wait_for("empty");
        talk.peak_kibibytes()
    });
    assert!(after < before + 2000, "it has grown from {before} to {after} KiB");
}

fn now_counts_the_work_before_it() {
    let source = "@cuda let x = randn(64)\nlet start = now()\nlet y = x.cos()\nprint(now() >= start, y.sum() > 0)";
    let scratch = Scratch::with_program(source);
    assert_eq!(run(&scratch).printed(), "true true\n");
    let plan = outcome(&mut shell(&scratch, "tl explain main.tl")).printed();
    let order = ["kernel [", "let start", "to read the clock", "kernel [cos]"].map(|step| plan.find(step));
    assert!(order.iter().all(Option::is_some) && order.is_sorted(), "{plan}");
}

fn the_repl_keeps_a_list_of_strings() {
    let entries = "let names = lines('names.txt')\nnames += ['c']\nprint(names, len(names), names[tensor([2, 0])])\n";
    let scratch = with_files(entries, &[("names.txt", "a\nb\n")]);
    assert_eq!(outcome(&mut shell(&scratch, "tl < main.tl")).printed(), "[a, b, c] 3 [c, a]\n");
}

fn habits_get_their_spelling() {
    for (habit, spelling) in [
        ("let name = input()", "lines(\"-\")"),
        ("let file = open('a.txt')", "lines(path)"),
        ("print(os.listdir('.'))", "glob("),
        ("print(time.time())", "now()"),
        ("print(json.loads('1'))", "parse_json("),
        ("import json", "parse_json("),
        ("let xs = []\nxs.append(1)", "+= ["),
    ] {
        assert_fails(&run(&Scratch::with_program(habit)), &[spelling]);
    }
}
