//! Calls and entries cost the same, however many have come before and whatever else is loaded.

use tl::{Layout, Parameter};
use tl_runtime::Value;
use tl_runtime::value::Kind;

use crate::heap::measure;
use crate::{M, N, call, compile, counting, elements, floats, int, run, session};

#[test]
fn a_hundred_thousand_calls_with_changing_sizes_take_constant_memory() {
    let mut session = session("let scale = tensor(2.0)\nfn f(x, y, k) => (x * scale) @ y + k");
    let parameters = [floats(&[N, M], Layout::Dense), floats(&[M], Layout::Strided), Parameter::Plain(Kind::Int)];
    let f = compile(&mut session, "f", &parameters);
    let storage = counting(&[64]);
    let mut calls = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            let (rows, columns, stride) = (number % 13, 1 + number % 7, number % 3);
            let y = storage.as_strided(&[columns], &[stride as i64], 1).unwrap();
            let arguments = [Value::Tensor(counting(&[rows, columns])), Value::Tensor(y), int(number as i64)];
            let term = |row: usize, column: usize| 2 * (row * columns + column) * (1 + column * stride);
            let expected = (0..rows).map(|row| ((0..columns).map(|at| term(row, at)).sum::<usize>() + number) as f32);
            assert_eq!(elements(&call(&mut session, &f, &arguments)[0]), Vec::from_iter(expected));
        }
    };
    // These meet every combination of sizes, so the pools have all the blocks that they will need.
    let round = 13 * 7 * 3;
    calls(0..2 * round);
    let first = measure(|| calls(0..round));
    let later = measure(|| calls(0..367 * round));
    assert_eq!(later.live, 0);
    assert_eq!(later.allocated, 367 * first.allocated);
    // Preparing the kernels again would take several times this.
    assert!(first.allocated / (round as isize) < 4096, "{first:?}");
}

#[test]
fn a_dropped_function_leaves_none_of_its_kernels() {
    let mut session = session("fn f(x) => softmax(x @ x.T, -1).cumsum(0)");
    let mut compile_and_drop = || {
        for _ in 0..20 {
            let f = compile(&mut session, "f", &[floats(&[N, M], Layout::Dense)]);
            call(&mut session, &f, &[Value::Tensor(counting(&[3, 4]))]);
        }
    };
    compile_and_drop();
    // The session keeps each entry's text, for the messages that point into it.
    let heap = measure(compile_and_drop);
    assert!(heap.live < 20 * 1024, "{heap:?}");
}

#[test]
fn an_entry_pays_nothing_for_the_tensors_that_it_does_not_use() {
    let cost_beside = |tensors: usize| {
        let mut session = session(&format!("let x = ones(3)\nlet model = [x + i for i in list(range({tensors}))]"));
        let entry = "let two = 1 + 1\nx = x + model[5]\nlet y = model[7] * two";
        run(&mut session, entry);
        measure(|| run(&mut session, entry)).allocated
    };
    let (few, many) = (cost_beside(10), cost_beside(3000));
    assert!(many < few + few / 10, "{few} bytes beside 10 tensors, and {many} beside 3000");
}

#[test]
fn a_tensor_is_freed_once_no_variable_reaches_it() {
    let mut session = session("fn holder(x) { let unused = x + 1; fn() => x }\nlet a, b = 0, 0");
    let mut growth = |entry: &str| {
        let heap = measure(|| {
            run(&mut session, entry);
            session.machine.release_unused();
        });
        (heap.live as f64 / f64::from(4 << 20)).round()
    };
    assert_eq!(growth("let a = ones(1 << 20)"), 1.0);
    assert_eq!(growth("let b = holder(a)"), 0.0);
    assert_eq!(growth("let a = 0"), 0.0);
    assert_eq!(growth("assert(b().sum() == 1 << 20)"), 0.0);
    assert_eq!(growth("let b = 0"), -1.0);
}
