//! The formatter's layout, and that it keeps what a program means.

use std::path::Path;

use super::outline::statements;
use super::random::Generator;
use crate::source::Sources;
use crate::syntax::partial::{Category, categories};
use crate::syntax::{format, parse};

fn formatted(text: &str) -> String {
    let mut sources = Sources::default();
    let file = sources.add("test.tl", text);
    format(&sources, file).unwrap_or_else(|error| panic!("{}{text}", error.render(&sources)))
}

fn outline(text: &str) -> Option<String> {
    let mut sources = Sources::default();
    let file = sources.add_library("test.tl", text);
    parse(&sources, file).ok().map(|tree| statements(&tree))
}

#[track_caller]
fn assert_is_kept(text: &str) {
    let comments = |text: &str| {
        let found = categories(text).into_iter().filter(|(_, category)| *category == Category::Comment);
        Vec::from_iter(found.map(|(bytes, _)| text[bytes].trim_end().to_owned()))
    };
    let once = formatted(text);
    assert_eq!((outline(&once), comments(&once)), (outline(text), comments(text)), "{text}");
    assert_eq!(formatted(&once), once, "{text}");
    assert!(once.lines().all(|line| line == line.trim_end()), "{once}");
}

#[test]
fn spaces_are_standard() {
    for (text, expected) in [
        ("let  a,b=f ( x ,k = - 1 )**2,x [ 1 : , ... ] . T", "let a, b = f(x, k=-1) ** 2, x[1:, ...].T\n"),
        (
            "@cuda (1)fn f(x:f32[n]@cpu,e:float=1)->int=>{a:1,b}",
            "@cuda(1) fn f(x: f32[n] @cpu, e: float = 1) -> int => {a: 1, b}\n",
        ),
        ("if a{b}\r\nelse{\r\nc\r\n};1 .sqrt()", "if a { b } else { c }\n1 .sqrt()\n"),
        ("for i in x { print(f'{ i }') }\nfn f() {\n}", "for i in x {\n    print(f'{ i }')\n}\nfn f() {}\n"),
        ("", ""),
    ] {
        assert_eq!(formatted(text), expected);
    }
}

#[test]
fn comments_and_groups_of_lines_stay() {
    let text = "\n\n#a\n\n\nlet x = [ # b\n1,\n\n# c\n2 # d\n]\n\n\nif x {\n\ny;#e\n\n#f\n\n}\n#g";
    let expected = "#a\n\nlet x = [  # b\n    1,\n\n    # c\n    2,  # d\n]\n\nif x {\n    y  #e\n\n    #f\n}\n#g\n";
    assert_eq!(formatted(text), expected);
}

#[test]
fn long_lines_break_at_the_loosest_place() {
    for (text, expected) in [
        ("f(A, A)", "f(\n    A,\n    A,\n)\n"),
        ("f(a, b,)", "f(\n    a,\n    b,\n)\n"),
        ("x = A * b + A", "x = A * b +\n    A\n"),
        ("fn A(x) => A", "fn A(x) =>\n    A\n"),
        ("f(A).g(A).h()", "f(A)\n    .g(A).h()\n"),
        ("f(a, fn(x) { A; A })", "f(a, fn(x) {\n    A\n    A\n})\n"),
        ("f([A for x in A])", "f([\n    A\n    for x in A\n])\n"),
        ("if A and A { x }", "if A and\n        A {\n    x\n}\n"),
    ] {
        let long = "a".repeat(70);
        assert_eq!(formatted(&text.replace('A', &long)).replace(&long, "A"), expected);
    }
}

#[test]
fn every_program_in_the_tree_keeps_its_meaning() {
    let mut folders =
        Vec::from(["src", "examples", "benches", "tests"].map(|name| Path::new(env!("CARGO_MANIFEST_DIR")).join(name)));
    let mut count = 0;
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "tl") {
                let valid = std::fs::read_to_string(path).ok().filter(|text| outline(text).is_some());
                count += valid.inspect(|text| assert_is_kept(text)).iter().count();
            }
        }
    }
    assert!(count > 400, "{count}");
}

#[test]
fn random_programs_keep_their_meaning() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    (0..500 * rounds).for_each(|seed| assert_is_kept(&Generator::program(seed)));
}

#[test]
fn deep_brackets_give_text_of_proportional_size() {
    let text = format!("{}1{}", "(".repeat(20_000), ")".repeat(20_000));
    assert!(formatted(&text).len() < 100 * text.len());
}
