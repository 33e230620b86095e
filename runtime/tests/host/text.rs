//! Strings, formats and printing.

use std::io::{self, Read};

use tl_kernels::DType;
use tl_runtime::host::{Environment, Host, HostOp, OutputStream, TextOp, evaluate};
use tl_runtime::value::{Constant, FormatSpec, HostValue, Literal};

use crate::{assert_matches_table, outcome, values};

fn counting(shape: &[usize]) -> Literal {
    let numbers: Vec<_> = (0..shape.iter().product::<usize>() as i64).map(HostValue::Int).collect();
    Literal::from_numbers(DType::I32, shape.to_vec(), &numbers).unwrap()
}

#[test]
fn formats_agree_with_python() {
    assert_matches_table(include_str!("formats.tsv"), |spec, operand| {
        let text = evaluate(&HostOp::Format(FormatSpec::parse(spec).ok()?), std::slice::from_ref(operand)).ok()?;
        Some(format!("'{text}'").replace('\0', "\\0"))
    });
}

#[test]
fn a_bad_format_says_why() {
    let message = |spec| FormatSpec::parse(spec).unwrap_err().message;
    assert_eq!(message(".4q"), "`.4q` is not a valid format: `q` is not understood");
    assert!(message(".99999999999999999999999f").ends_with("at most 10000"));
    assert!(outcome(HostOp::Format(FormatSpec::parse("d").unwrap()), "0.5").contains("it is for ints"));
}

#[test]
fn floats_show_as_in_python() {
    for text in "0.1 -0.0 100.0 0.0001 1e-05 9999999999999998.0 1e+16 5e-324 1.7976931348623157e+308 -inf".split(' ') {
        assert_eq!(outcome(HostOp::Show, text), text);
    }
}

#[test]
fn tensors_show_six_digits() {
    let floats = HostOp::Pack { dtype: DType::F32, shape: vec![2, 3] };
    let expected = "[[0.1, 1234570.0, 10000000000.0], [1.23457e-05, nan, -inf]]";
    assert_eq!(outcome(floats, "0.1 1234567 1e10 0.00001234567 nan -inf"), expected);
    assert_eq!(outcome(HostOp::Pack { dtype: DType::F64, shape: vec![] }, "2"), "2.0");
    assert_eq!(outcome(HostOp::Pack { dtype: DType::Bool, shape: vec![2] }, "1 0"), "[true, false]");
}

#[test]
fn large_tensors_are_shortened() {
    let shown = |shape: &[usize]| outcome(HostOp::Literal(counting(shape)), "");
    assert_eq!(shown(&[1000]).matches(", ").count(), 999);
    assert_eq!(shown(&[1001]), "[0, 1, 2, ..., 998, 999, 1000]");
    assert_eq!(shown(&[2, 600]), "[[0, 1, 2, ..., 597, 598, 599], [600, 601, 602, ..., 1197, 1198, 1199]]");
    assert_eq!(shown(&[2, 0, 3]), "[[], []]");
    assert_eq!(shown(&[1 << 30, 0]), "[[], [], [], ..., [], [], []]");
}

#[test]
fn strings_join_search_and_count_characters() {
    assert_eq!(outcome(HostOp::Concat, "a b c"), "abc");
    assert_eq!(outcome(HostOp::In, "él héllo"), "true");
    assert_eq!(outcome(HostOp::In, "héllo él"), "false");
    assert_eq!(outcome(HostOp::Text(TextOp::Len), "héllo"), "5");
}

#[test]
fn ir_text_stays_short() {
    assert_eq!(HostOp::Literal(counting(&[3])).to_string(), "literal [0, 1, 2]");
    assert_eq!(HostOp::Literal(counting(&[10, 10])).to_string(), "literal <100 elements>");
    let long = HostOp::Constant(Constant::Str("é".repeat(500).into()));
    assert_eq!(long.to_string(), format!("const \"{}\"...", "é".repeat(80)));
}

#[test]
fn a_failed_requirement_fills_its_message() {
    let mut host = Host::new(Box::new(io::sink()), Environment::default());
    let require = HostOp::Require("{} is not {}, nor {}".into());
    assert!(host.run(&require, &values("true 1 2")).unwrap().is_empty());
    assert_eq!(host.run(&require, &values("false {} 2.5")).unwrap_err().message, "{} is not 2.5, nor {}");
}

#[test]
fn printing_flushes_and_notices_a_closed_pipe() {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut host = Host::new(Box::new(io::BufWriter::new(writer)), Environment::default());
    host.run(&HostOp::Print(OutputStream::Stdout), &values("ab c")).unwrap();
    let mut printed = [0; 3];
    reader.read_exact(&mut printed).unwrap();
    assert_eq!(&printed, b"abc");
    drop(reader);
    assert!(host.run(&HostOp::Print(OutputStream::Stdout), &values("more")).unwrap_err().output_closed);
}
