//! Big programs below the limits.

use std::fs;

use libtest_mimic::Trial;

use super::{lines, nest, run, run_in};
use crate::support::{Scratch, named_trials, outcome, shell};

pub fn trials() -> Vec<Trial> {
    named_trials![
        twenty_thousand_lines,
        a_chain_of_five_thousand_operations,
        expressions_that_double_sixty_times,
        nested_loops_whose_variables_widen,
        more_jumps_than_blocks_may_nest,
        a_variable_holds_no_old_values,
        the_deepest_nesting_fits_the_stack,
        a_long_chain_of_closures,
        a_file_that_is_imported_by_many_ways,
        a_tensor_of_many_dimensions_prints_shortened,
        many_run_time_indices_into_a_long_list,
        the_plan_for_a_mixture_of_experts_grows_with_its_layers,
    ]
}

#[track_caller]
fn assert_prints(source: &str, expected: &str) {
    assert_eq!(run(source).printed().trim_end(), expected);
}

fn twenty_thousand_lines() {
    let group = "fn f$(x) => x + 1\nlet k£ = k$ + 1\nlet x£ = f$(x$)\nif k£ % 100 == 0 and never { print($) }";
    let source = format!("let k0, x0 = 0, zeros(2)\n{}print(k5000, x5000)", lines(5000, group));
    assert_prints(&source, "5000 [5000.0, 5000.0]");
}

fn a_chain_of_five_thousand_operations() {
    assert_prints(&format!("let x = ones(2)\nprint(x{})", " + x".repeat(5000)), "[5001.0, 5001.0]");
    // Every fourth pair of these restores the order.
    assert_prints(&format!("print(arange(6){}.flatten())", ".reshape(2, 3).T".repeat(2500)), "[0, 1, 2, 3, 4, 5]");
}

fn expressions_that_double_sixty_times() {
    for (first, step, shown, expected) in [
        ("ones(1, dtype=i64)", "x + x", "x", "[1152921504606846976]"),
        ("n - 1", "x + x", "x", "1152921504606846976"),
        ("n - 1", "x * x", "x", "1"),
        ("ones(2, 2, dtype=i64)", "x + x.T", "x[0, 1]", "1152921504606846976"),
        ("ones(61, dtype=i64)", "x[1:] + x[:-1]", "x", "[1152921504606846976]"),
        ("arange(3)", "x[x]", "x", "[0, 1, 2]"),
        ("ones(n - 1)", "outer(x, x).reshape(-1)", "x", "[1.0]"),
        ("ones(n - 2)", "cat([x, x])", "x", "[]"),
    ] {
        assert_prints(&format!("let x = {first}\n{}print({shown})", lines(60, &format!("x = {step}"))), expected);
    }
    assert_prints(&format!("fn f(x) {{\n{}x }}\nprint(grad(f)(1.0) / 2 ** 60)", lines(60, "x = x + x")), "1.0");
}

/// At 24 deep, not even two trials of each loop would end.
fn nested_loops_whose_variables_widen() {
    for (step, expected) in [("0.5", "0.5"), ("ones(2)", "[1.0, 1.0]"), ("ones(n)", "[1.0, 1.0]")] {
        let head = format!("let t$ = 0\nfor _ in range(1) {{ t$ += {step}");
        assert_prints(&format!("{}print(t0)", nest(24, &head, "")), expected);
    }
    let loops = nest(24, "for _ in range(1) { t += 1", "t += ones(2).sum(); x = cat([x, ones(1)])");
    assert_prints(&format!("let t, x = 0, zeros(0)\n{loops}print(t, x)"), "26.0 [1.0]");
    let loops = nest(12, "for _ in range(1) { x = x * 2", "");
    assert_prints(&format!("fn f(x) {{\n{loops}x }}\nprint(grad(f)(1.0))"), "4096.0");
}

fn more_jumps_than_blocks_may_nest() {
    let looping = "let t = n\nfor w in [1] * 4096 { t += w; if t == 4000 { break } }\nprint(t)";
    assert_prints(looping, "4000");
    assert_prints(&format!("fn f(k) {{\n{}-1 }}\nprint(f(n * 600))", lines(1500, "if k == $ { return £ }")), "1201");
}

/// Together they would take 2 GiB, more than the compiler may hold.
fn a_variable_holds_no_old_values() {
    let text = format!("let s = 'a'\n{}", lines(20, "s += s"));
    assert_prints(&format!("{text}for _ in [0] * 2000 {{ s += 'a' }}\nprint(len(s))"), "1050576");
}

fn the_deepest_nesting_fits_the_stack() {
    assert_prints(&format!("print({}n)", "-".repeat(9990)), "2");
    assert_prints(&nest(9990, "for _ in [0] {", "print(1)"), "1");
    assert_prints(&nest(990, "if not never {", "print(1)"), "1");
    assert_prints("fn f(k) => if k == 0 { 0 } else { 1 + f(k - 1) }\nprint(f(1990))", "1990");
    assert_prints("let xs = 1\nfor _ in [0] * 1000 { xs = [xs] }\nprint(leaves(tree_map(fn(x) => x + 1, xs)))", "[2]");
}

fn a_long_chain_of_closures() {
    assert_prints("fn wrap(g) => fn() => g\nlet f = 0\nfor _ in [0] * 400_000 { f = wrap(f) }\nf = 1\nprint(f)", "1");
}

fn a_file_that_is_imported_by_many_ways() {
    let scratch = Scratch::with_program("import \"0.tl\" as first\nprint(first.count)");
    for at in 0..60 {
        let source =
            format!("fn next() {{ import \"{}.tl\" as next; next.count }}\nlet count = next() + next()", at + 1);
        fs::write(scratch.path().join(format!("{at}.tl")), source).unwrap();
    }
    fs::write(scratch.path().join("60.tl"), "let count = 1").unwrap();
    assert_eq!(run_in(&scratch).printed(), "1152921504606846976\n");
}

fn a_tensor_of_many_dimensions_prints_shortened() {
    assert_prints(
        "let text = str(zeros([6] * 20 + [0]))\nprint(len(text) < 5_000_000, ', ...], ...]' in text)",
        "true true",
    );
}

/// If an index took time in proportion to the list, compiling would take 2e8 steps, and the run 2e10.
fn many_run_time_indices_into_a_long_list() {
    let names = "let names, total = [str(i) for i in range(100_000)], 0";
    let indices = lines(2000, "total += len(names[n + 50_000 + $])");
    let looping = "for i in range(200_000) { total += len(names[-1 - i % 100]) }";
    assert_prints(&format!("{names}\n{indices}{looping}\nprint(total)"), "1010000");
}

/// The full size, 128 experts in 48 layers, is too slow for a debug build. A test in `src/elaborate/limits.rs` checks
/// that it is within the limits.
fn the_plan_for_a_mixture_of_experts_grows_with_its_layers() {
    let scratch = Scratch::with_program(include_str!("mixture_of_experts.tl"));
    let printed = |line: &str| outcome(&mut shell(&scratch, line)).printed();
    let [two, three, four] =
        [2, 3, 4].map(|layers| printed(&format!("tl ir main.tl experts=4 layers={layers}")).lines().count());
    assert!(four - three <= (three - two) * 21 / 20, "the plans have {two}, {three} and {four} lines");

    let printed = printed("tl run main.tl experts=4 layers=2 steps=8");
    let losses: Vec<f64> = printed.lines().map(|line| line.split_once(' ').unwrap().1.parse().unwrap()).collect();
    assert!(losses[7] < 0.7 * losses[0], "{losses:?}");
}
