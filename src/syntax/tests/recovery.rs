//! The parser goes on past an error, and names are resolved in what is left.

use fastrand::Rng;

use super::outline::statements;
use super::random::Generator;
use crate::source::Sources;
use crate::syntax::symbols::{Meaning, Symbols};
use crate::syntax::{parse, parse_recovering};

/// The outline, and the line of each error.
fn recovered(text: &str) -> (String, Vec<usize>) {
    let mut sources = Sources::default();
    let file = sources.add("test.tl", text);
    let (tree, errors) = parse_recovering(&sources, file);
    assert_eq!(errors.first(), parse(&sources, file).err().as_ref(), "{text}");
    assert!(
        Symbols::of(&tree, &|_| false).occurrences.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start),
        "{text}"
    );
    (statements(&tree), errors.iter().map(|error| sources.line(error.span().unwrap())).collect())
}

#[test]
fn an_error_costs_only_its_statement() {
    for (text, outline, lines) in [
        ("let a = = 1\nb\nlet c =\nlet d = 2", "broken; b; broken; (let d 2)", vec![1, 4]),
        ("print(1\nlet b = 'x\nc", "broken; broken; c", vec![1, 2]),
        ("fn f() {\n    a b\n    c\n    d e }\ng", "(fn f {broken; c; broken}); g", vec![2, 4]),
        ("fn f() {\n    a\nlet b = 1", "broken; (let b 1)", vec![1]),
        ("if a b {\nc\n} else {\nd\n}\ne", "broken; e", vec![1]),
        ("let r = {\n    a: 1,\n    b: ,\n}\nc", "broken; c", vec![3]),
        ("def f(x):\n    return x\nbreak\nb", "broken; broken; b", vec![1, 3]),
    ] {
        assert_eq!(recovered(text), (outline.to_owned(), lines), "{text}");
    }
}

#[test]
fn damaged_programs_give_a_tree() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let is_broken = |&seed: &u64| {
        let (mut rng, mut text) = (Rng::with_seed(seed), Vec::from_iter(Generator::program(seed).chars()));
        for _ in 0..3 {
            let at = rng.usize(..=text.len());
            text.splice(
                at..text.len().min(at + rng.usize(..4)),
                rng.choice("{}([)]'\"\n\r#=é ".chars().collect::<Vec<_>>()),
            );
        }
        !recovered(&String::from_iter(text)).1.is_empty()
    };
    assert!((0..300 * rounds).filter(is_broken).count() > 150);
}

#[test]
fn names_follow_the_rules_of_scope() {
    let text = "fn f(x: f32[n]) => sum(x) + w(n)\nlet w = 1\nif w { let w, v = 2 }\nfor w in w { w }\nlet sum = {w, v}";
    let mut sources = Sources::default();
    let file = sources.add("test.tl", text);
    let Symbols { symbols, occurrences } = Symbols::of(&parse(&sources, file).unwrap(), &|name| name == "sum");
    let declared_on = |meaning| if let Meaning::Symbol(id) = meaning { sources.line(symbols[id].name.span) } else { 0 };
    let found =
        Vec::from_iter(occurrences.iter().map(|it| format!("{}{}", sources.text(it.span), declared_on(it.meaning))));
    assert_eq!(found.join(" "), "f1 x1 n1 sum0 x1 w2 n1 w2 w2 w2 v3 w4 w2 w4 sum5 w2 v0");
}
