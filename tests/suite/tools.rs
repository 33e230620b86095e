//! `tl fmt`, `tl test`, and the errors that `tl check` finds by going on past the first.

use std::fs;

use libtest_mimic::Trial;

use crate::support::{Backend, Outcome, Scratch, named_trials, outcome, shell, tl};

pub fn trials() -> Vec<Trial> {
    named_trials![
        the_library_and_the_examples_are_formatted,
        fmt_rewrites_only_what_it_should,
        check_finds_each_error_once,
        tests_go_on_after_a_failure,
        no_tests_is_a_failure,
    ]
}

fn run(scratch: &Scratch, line: &str) -> Outcome {
    outcome(&mut shell(scratch, line))
}

fn the_library_and_the_examples_are_formatted() {
    assert_eq!(outcome(tl(Backend::Cpu).args(["fmt", "--check", "src", "examples"])).printed(), "");
}

fn fmt_rewrites_only_what_it_should() {
    let scratch = Scratch::with_program("print( 1 )");
    let setup = "mkdir .git lib; cp main.tl .git/a.tl; cp main.tl lib/b.tl; cp main.tl c.txt; echo 'print( (' > bad.tl";
    run(&scratch, &format!("{setup}; chmod 750 main.tl; ln -s c.txt link.tl")).printed();
    let read = |name: &str| fs::read_to_string(scratch.path().join(name)).unwrap();
    let checked = run(&scratch, "tl fmt --check main.tl lib");
    assert_eq!((checked.status, &*checked.stdout), (Some(1), "main.tl is not formatted\nlib/b.tl is not formatted\n"));
    assert_eq!(run(&scratch, "tl fmt - < main.tl").printed(), "print(1)\n");
    assert_eq!(read("main.tl"), "print( 1 )");

    let result = run(&scratch, "tl fmt . absent.tl");
    assert!(
        result.status == Some(1) && result.stderr.contains("bad.tl:1") && result.stderr.contains("`absent.tl`"),
        "{}",
        result.stderr
    );
    let expected = ["print(1)\n", "print(1)\n", "print( 1 )", "print( 1 )", "print( (\n"];
    assert_eq!(["main.tl", "lib/b.tl", ".git/a.tl", "c.txt", "bad.tl"].map(read), expected);
    assert_eq!(
        run(&scratch, "tl fmt link.tl && tl fmt --check main.tl c.txt && test -L link.tl && stat -c %a main.tl")
            .printed(),
        "750\n"
    );
}

/// Each line that has an error says so.
fn check_finds_each_error_once() {
    for program in [
        "let a = zeros(2) @ zeros(3)  # error\nprint(a + 1)\nlet b = nope  # error\nlet c = [a, b]\nprint(c, nope)\nprint(ones(2) + ones(3))  # error",
        "fn f(x) {\n    let y = x + ones(3)  # error\n    let z = x.nope()  # error\n    y + z\n}\nlet a = f(ones(2))\nprint(f(ones(4)), a)",
        "let total = 0\nfor i in range(9) {\n    let x = ones(2) @ ones(3)  # error\n    total += x\n    while total < 3 { total += 1 }\n    print(ones(2)[5])  # error\n}\nprint(total.shape)",
        "let a = (1 +  # error\nlet b = a * 2\nfn f(x {  # error\n    return x\n}\nprint(f(b))\nprint(zeros(2).reshape(3))  # error",
        "fn f(x) {\n    if x == nope { return 0 }  # error\n    x.shape\n}\nprint(f(none))",
        "fn f(p) {\n    p += 1\n    print(p p)  # error\n}\nf(1)",
        "save('x.npy', nope)  # error\nprint(load('x.npy'))\nimport nope as n  # error\nprint(n.f(1))",
        "let x = nope  # error\nif rand([]) > 0 { x = 1 }\nprint(x.shape)\nlet x = 2\nprint(x[0])  # error",
    ] {
        let result = run(&Scratch::with_program(program), "tl check main.tl");
        let places = result.stderr.split("error: ").skip(1).map(|error| error.split_once("main.tl:").unwrap().1);
        let found = Vec::from_iter(places.map(|place| place.split(':').next().unwrap().parse::<usize>().unwrap()));
        let marked = (1..).zip(program.lines()).filter(|(_, line)| line.ends_with("# error")).map(|(number, _)| number);
        assert_eq!((result.status, found), (Some(1), marked.collect()), "{program}\n{}", result.stderr);
    }
}

const TESTS: &str = "\
let w = ones(2)
if is_main { print('main') }
fn test_passes() { print(rand([])) }
fn test_at_run_time() { assert(w.sum() == 3, 'not three') }
fn test_at_compile_time() { w @ ones(3) }
fn test_compares() => w.sum() == 3
fn test_exits() { exit(0) }
fn test_asks(x) {}
fn test_twice() {}
fn test_twice() {}
fn test_passes_too() { print(rand([])) }
";

fn tests_go_on_after_a_failure() {
    let scratch = Scratch::with_program(TESTS);
    fs::write(scratch.path().join("job.tl"), "print('it ran')").unwrap();
    let Outcome { status, stdout, .. } = run(&scratch, "tl test .");
    assert!(status == Some(1) && stdout.ends_with("\n2 passed, 6 failed\n"), "{stdout}");
    for shown in
        ["not three", "4 │ fn test_at_run_time", "main.tl:5:", "main.tl:6:", "`exit(0)`", "no arguments", "two tests"]
    {
        assert!(stdout.contains(shown), "{shown}: {stdout}");
    }
    assert!(["it ran", "main\n", "<test>"].iter().all(|text| !stdout.contains(text)), "{stdout}");
    let filtered = run(&scratch, "tl test main.tl --filter passes").printed();
    let [first, "ok   main.tl: test_passes", second, _, "2 passed, 0 failed"] = Vec::from_iter(filtered.lines())[..]
    else {
        panic!("{filtered}")
    };
    assert_eq!(first, second);
}

fn no_tests_is_a_failure() {
    for (program, summary) in [
        ("print(1)", "0 passed, 0 failed\n"),
        ("fn test_a( {", "0 passed, 1 failed\n"),
        ("nope\nfn test_a() {}\nfn test_b() {}", "0 passed, 2 failed\n"),
    ] {
        let result = run(&Scratch::with_program(program), "tl test main.tl");
        assert!(result.status == Some(1) && result.stdout.ends_with(summary), "{}", result.stdout);
    }
}
