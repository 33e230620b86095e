//! Programs past the limits, and ones that the language does not offer.

use std::fs;

use libtest_mimic::Trial;

use super::{assert_refused, lines, nest, run, run_in};
use crate::support::{Scratch, named_trials, outcome, shell};

pub fn trials() -> Vec<Trial> {
    named_trials![
        nesting_too_deep,
        values_too_large,
        too_much_to_compile,
        an_error_deep_in_widening_loops,
        an_error_that_leads_to_thousands_more,
        imports_without_end,
        sources_in_other_encodings,
        what_is_not_offered,
    ]
}

#[track_caller]
fn assert_all_refused<const COUNT: usize>(cases: [(&str, &str); COUNT]) {
    for (source, expected) in cases {
        assert_refused(run(source), expected);
    }
}

fn nesting_too_deep() {
    let loops_in_calls = format!("fn f(k) {{\n{}}}\nf(0)", nest(5000, "for _ in [0] {", "f(k + 1)"));
    assert_all_refused([
        (&format!("print({}{})", "[".repeat(100_000), "]".repeat(100_000)), "this is nested too deeply"),
        (&nest(1001, "if never {", "print(1)"), "run-time values nest more than 1000 deep"),
        (&nest(65, "while never {", "print(1)"), "loops nest more than 64 deep"),
        (&loops_in_calls, "expressions and calls nest more than 20000 deep"),
        (&format!("fn f(k) => {}f(k)\nprint(f(0))", "-".repeat(5000)), "nest more than 20000 deep"),
        (&format!("fn f(k) {{\n{}}}\nf(0)", nest(3000, "let a: int = if true {", "f(k)")), "nest more than 20000 deep"),
        ("fn f(k) => if k > 0 { f(k - 1) } else { 0 }\nprint(f(n))", "recursion must end on constants"),
        ("fn f(x) => tree_map(f, [[[[[[[[x]]]]]]]])\nprint(f(1))", "calls nest more than 2000 deep"),
        ("let xs = []\nfor _ in [0] * 1001 { xs = [xs] }", "records nest more than 1000 deep"),
        ("let xs = []\nfor _ in [0] * 1001 { xs = enumerate(xs) }", "records nest more than 1000 deep"),
    ]);
}

fn values_too_large() {
    let sums = lines(20, "n // £ + 1,");
    assert_all_refused([
        ("print(zeros([1] * 33))", "at most 32 dimensions"),
        (&format!("let x = ones(1)\n{}", lines(60, "x = cat([x, x])")), "too large to exist"),
        (&format!("print(zeros({sums}))"), "too many sizes that are different sums"),
        ("save('a.png', zeros(20_000, 20_000, dtype=u8))", "an image has at most 268435456 pixels"),
        ("print(list(range(4194305)))", "at most 4194304 items"),
        (&format!("let s = 'a'\n{}", lines(60, "s += s")), "a string holds at most 256 MiB"),
        (&format!("let s = str(n)\n{}print(len(s))", lines(60, "s += s")), "a string holds at most 256 MiB"),
        (&format!("let s = 'a'\n{}print([s] * 100_000)", lines(20, "s += s")), "a string holds at most 256 MiB"),
    ]);
}

fn too_much_to_compile() {
    let text = format!("let s = 'a'\n{}", lines(18, "s += s"));
    assert_all_refused([
        (&format!("{text}for _ in [0] * 200_000 {{ _ = str(s) }}"), "more than 60000000 steps"),
        (&format!("{text}let all = [str(s) for _ in range(100_000)]"), "more than 1536 MiB"),
    ]);
}

fn an_error_deep_in_widening_loops() {
    for (depth, head) in [
        (30, "let t$ = 0\nfor _ in range(1) { t$ += 0.5"),
        (12, "let t$, u$ = 0, 0\nfor _ in range(1) { t$ += ones(2); u$ += 1"),
    ] {
        assert_refused(run(&nest(depth, head, "print(ones(2) + ones(3))")), "cannot broadcast the shapes [2] and [3]");
    }
}

fn an_error_that_leads_to_thousands_more() {
    let source = format!("{}while never {{\n{}}}", lines(10_000, "let value$ = 0"), lines(10_000, "let w£ = w$"));
    assert_refused(run(&source), "there is no `w0` here");
}

fn imports_without_end() {
    let scratch = Scratch::with_program("import \"0.tl\" as next");
    let write = |at: usize, next: &str| {
        fs::write(scratch.path().join(format!("{at}.tl")), format!("import \"{next}\" as next")).unwrap();
    };
    (0..300).for_each(|at| write(at, &format!("{}.tl", at + 1)));
    assert_refused(run_in(&scratch), "imports nest more than 200 deep");

    outcome(&mut shell(&scratch, "ln -s 1.tl link.tl && mkfifo pipe.tl")).printed();
    for (path, expected) in [
        ("main.tl", "circle: main.tl → 0.tl → 1.tl → 2.tl → main.tl"),
        ("./link.tl", "circle: 1.tl → 2.tl → 1.tl"),
        ("pipe.tl", "it is not a regular file"),
        (".", "it is a folder"),
    ] {
        write(2, path);
        assert_refused(run_in(&scratch), expected);
    }
}

fn sources_in_other_encodings() {
    let scratch = Scratch::with_program("import \"other.tl\" as other");
    for (bytes, expected) in [
        ("print('é')".encode_utf16().flat_map(u16::to_le_bytes).collect(), "line 1 is not UTF-8 text"),
        ("print(1)".encode_utf16().flat_map(u16::to_le_bytes).collect(), "other.tl:1"),
        (b"\n# gr\xf6\xdfe".to_vec(), "line 2 is not UTF-8 text"),
        (b"print(1)\rprint(2)".to_vec(), "LF or CRLF"),
        (vec![b' '; 17 << 20], "too large to be a program"),
    ] {
        fs::write(scratch.path().join("other.tl"), bytes).unwrap();
        assert_refused(run_in(&scratch), expected);
    }
}

fn what_is_not_offered() {
    assert_all_refused([
        ("fn f(_) => _\nprint(f(1))", "`_` drops a value"),
        ("import optim as _\nprint(_.sgd)", "`_` drops a value"),
        ("fn f(_) => 1\nprint(f(_=1))", "takes `_` only by position"),
        ("print(values=1)", "takes `values` only by position"),
        ("print(range(start=2))", "takes `start` only by position"),
        ("print(full([2], 1, f16))", "takes `dtype` only by name"),
        ("print(ones(2).var(0, none, false, 0))", "takes `correction` only by name"),
        ("import optim\nprint(optim.sgd(0.1, 0.9, 0.5))", "takes `weight_decay` only by name"),
        ("print(arange(start=2))", "needs the argument `end`"),
        ("print(randint(low=2, size=[1]))", "needs the argument `high`"),
        ("print(range(4, none, 2))", "needs an int to stop at"),
        ("print(cuda(1)(ones(1)))", "write `x.to(cuda(1))`"),
        ("print(ones(1).cuda(cpu))", "needs a GPU or its number"),
        ("print('a'.cpu())", "needs a tensor, a list or a record"),
        ("print(none.to(cuda))", "needs a tensor, a list or a record"),
        ("print(zip([1], [2])[0])", "cannot be indexed"),
        ("print({h: [1, 2]}['h.01'])", "has no field `01`"),
        ("let r = {h: [1, 2]}\nr['h.-1'] = 0", "cannot assign to the field `-1`"),
        ("print({'+2': 1}[n])", "this key must be a constant"),
        ("print({9223372036854775808: 1})", "too large for an int"),
        ("print(arg('--steps', 1))", "cannot be given on the command line"),
        ("print(ones(1, dtype=u8) ** 300)", "cannot hold 300"),
        ("fn f(p) { for i in range(2) { p[i] -= 0.1 * p[i] } }\nf(ones(2))", "`p` is never read"),
    ]);
}
