//! What a call takes, gives and refuses.

use std::rc::Rc;
use std::thread;

use tl::{CompiledFunction, Extent, Layout, Parameter, Session};
use tl_kernels::DType;
use tl_runtime::value::{Constant, Kind, SharedBytes};
use tl_runtime::{Tensor, Value};

use crate::{M, N, call, compile, counting, elements, floats, int, run, session, tensor};

#[track_caller]
fn refusal(session: &mut Session, function: &CompiledFunction, arguments: &[Value]) -> String {
    function.call(&mut session.machine, arguments).err().expect("the call fails").render(&session.sources)
}

#[test]
fn a_strided_argument_gives_what_a_dense_copy_would() {
    let mut session =
        session("fn f(x) => [x, x.flatten() * 2, x @ x.T, x.sum(0), x.cumsum(1), grad(fn(x) => (x * x).sum())(x)]");
    let [strided, dense] =
        [Layout::Strided, Layout::Dense].map(|it| compile(&mut session, "f", &[floats(&[N, M], it)]));
    let storage = counting(&[24]);
    let views =
        [([3, 4], [1, 3], 0), ([2, 3], [-8, -2], 23), ([4, 2], [0, 5], 7), ([3, 3], [1, 1], 2), ([0, 2], [9, 9], 24)];
    for ([rows, columns], [down, across], offset) in views {
        let view = storage.as_strided(&[rows, columns], &[down, across], offset).unwrap();
        let results = call(&mut session, &strided, &[Value::Tensor(view)]);
        let position = |at: usize| offset as i64 + (at / columns) as i64 * down + (at % columns) as i64 * across;
        assert_eq!(elements(&results[0]), Vec::from_iter((0..rows * columns).map(|at| position(at) as f32)));
        let expected = call(&mut session, &dense, &results[..1]);
        assert!(results.iter().map(elements).eq(expected.iter().map(elements)));
    }
}

#[test]
fn a_view_cannot_leave_its_storage() {
    let storage = counting(&[6]);
    for (shape, strides, offset) in [([2, 3], [3, 1], 1), ([2, 3], [-3, 1], 2), ([2, 2], [i64::MAX, i64::MAX], 0)] {
        assert!(storage.as_strided(&shape, &strides, offset).is_err());
    }
    assert!(Tensor::on_host(vec![0; 7].into(), DType::F32, &[2]).is_err());
}

#[test]
fn an_argument_is_read_in_place_and_never_written() {
    let mut session = session("fn f(x) { let y = x; y[0] = 9; [x, y * 2] }");
    let f = compile(&mut session, "f", &[floats(&[N], Layout::Dense)]);
    let owner = Rc::new([1.0_f32, 2.0].map(f32::to_le_bytes).concat());
    let argument = Tensor::on_host(SharedBytes::new(owner.clone()), DType::F32, &[2]).unwrap();
    let results = call(&mut session, &f, &[Value::Tensor(argument)]);
    assert_eq!([elements(&results[0]), elements(&results[1])], [[1.0, 2.0], [18.0, 4.0]]);
    assert_eq!(tensor(&results[0]).address(), owner.as_ptr().addr() as u64);
    drop(results);
    assert_eq!(Rc::strong_count(&owner), 1);
}

#[test]
fn results_outlive_their_machine_and_serve_another() {
    let result = {
        let mut session = session("");
        let f = compile(&mut session, "fn(n) => arange(n) * 1.5", &[Parameter::Plain(Kind::Int)]);
        call(&mut session, &f, &[int(3)])
    };
    let mut other = session("");
    let double = compile(&mut other, "fn(x) => x * 2", &[floats(&[N], Layout::Dense)]);
    assert_eq!(elements(&call(&mut other, &double, &result)[0]), [0.0, 3.0, 6.0]);
    assert_eq!(elements(&result[0]), [0.0, 1.5, 3.0]);
    assert!(refusal(&mut session(""), &double, &result).contains("loaded on another machine"));
}

#[test]
fn numbers_and_strings_pass_both_ways() {
    let mut session =
        session("fn f(name, x) => {text: f'{name}: {x.sum()}', count: len(x), fixed: 0.5, nothing: none}");
    let f = compile(&mut session, "f", &[Parameter::Plain(Kind::Str), floats(&[N], Layout::Dense)]);
    let results = call(&mut session, &f, &[Value::Plain(Constant::Str("sum".into())), Value::Tensor(counting(&[4]))]);
    let plain = |result| if let Value::Plain(plain) = result { plain } else { panic!("it is a tensor") };
    let expected = [Constant::Str("sum: 6.0".into()), Constant::Int(4), Constant::Float(0.5)];
    assert_eq!(Vec::from_iter(results.into_iter().map(plain)), expected);
}

#[test]
fn a_function_keeps_the_variables_that_it_was_compiled_with() {
    let mut session = session("let w = ones(2).expand(3, 2)\nfn f() => w.sum(0)");
    let f = compile(&mut session, "f", &[]);
    run(&mut session, "w = zeros(2)");
    assert_eq!(elements(&call(&mut session, &f, &[])[0]), [3.0, 3.0]);
}

#[test]
fn arguments_must_fit_their_parameters() {
    let mut session = session("fn f(x, y) => x @ y");
    let f = compile(&mut session, "f", &[floats(&[Extent::Fixed(2), N], Layout::Dense), floats(&[N], Layout::Dense)]);
    let [matrix, wide, vector] = [&[2, 3][..], &[3, 3], &[3]].map(|shape| Value::Tensor(counting(shape)));
    let strided = Value::Tensor(counting(&[6]).as_strided(&[3], &[2], 0).unwrap());
    for (arguments, expected) in [
        (vec![matrix.clone()], "compiled for 2 arguments, not 1"),
        (vec![wide, vector], "argument 1 must be dense f32[2, n0] @cpu, but it is f32[3, 3] @cpu"),
        (vec![matrix.clone(), Value::Tensor(counting(&[4]))], "argument 2 must be dense f32[n0] @cpu"),
        (vec![matrix.clone(), strided], "but it is strided f32[3] @cpu"),
        (vec![matrix, int(1)], "but it is int"),
    ] {
        assert!(refusal(&mut session, &f, &arguments).contains(expected), "{expected}");
    }
}

#[test]
fn a_failed_call_names_its_line_and_uses_no_random_numbers() {
    let mut sessions = [(); 2].map(|()| session("fn f(i) {\n    rand(4)[i]\n}"));
    let [clean, failing] = &mut sessions;
    let [f, g] = [&mut *clean, failing].map(|session| compile(session, "f", &[Parameter::Plain(Kind::Int)]));
    let error = refusal(failing, &g, &[int(4)]);
    assert!(error.contains("index 4 is out of range") && error.contains("main.tl:2"), "{error}");
    let [first, second] = [(); 2].map(|()| elements(&call(clean, &f, &[int(1)])[0]));
    assert_eq!(elements(&call(failing, &g, &[int(1)])[0]), first);
    assert_ne!(first, second);
}

#[test]
fn a_small_stack_is_enough_for_the_deepest_programs() {
    let work = || {
        let nested = format!("{}k{}", "(if k > 0 { 1 + ".repeat(900), " } else { 0 })".repeat(900));
        let mut session = session(&format!(
            "fn down(n) => if n > 0 {{ 1 + down(n - 1) }} else {{ 0 }}\nfn f(k) => {nested} + down(1900)"
        ));
        let f = compile(&mut session, "f", &[Parameter::Plain(Kind::Int)]);
        assert!(matches!(call(&mut session, &f, &[int(1)])[..], [Value::Plain(Constant::Int(2801))]));
    };
    thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}
