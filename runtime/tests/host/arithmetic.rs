//! Operations on numbers.

use tl_runtime::host::{BinaryOp, Effect, HostOp, TextOp, UnaryOp, evaluate, result_kind};
use tl_runtime::value::{Constant, HostValue};

use crate::{assert_matches_table, outcome, value, values};

fn number_ops() -> impl Iterator<Item = HostOp> {
    UnaryOp::all().map(HostOp::Unary).chain(BinaryOp::ALL.iter().copied().map(HostOp::Binary))
}

fn named(name: &str) -> HostOp {
    number_ops().find(|op| op.to_string() == name).unwrap()
}

#[test]
fn operators_agree_with_python() {
    assert_matches_table(include_str!("arithmetic.tsv"), |label, operand| {
        let (name, left) = label.split_once(' ').unwrap_or((label, ""));
        let operands = [values(left), vec![operand.clone()]].concat();
        evaluate(&named(name), &operands).ok().map(|result| result.to_string())
    });
}

#[test]
fn powers_extremes_and_logic() {
    for (name, operands, expected) in [
        ("pow", "3 39", "4052555153018976267"),
        ("pow", "-2 63", "-9223372036854775808"),
        ("pow", "2 63", "integer overflow: 2 ** 63 does not fit in 64 bits"),
        ("pow", "2 4294967296", "integer overflow: 2 ** 4294967296 does not fit in 64 bits"),
        ("pow", "-1 9223372036854775807", "-1"),
        ("pow", "0 0", "1"),
        ("pow", "2 -1", "an int cannot be raised to the negative power -1"),
        ("pow", "2.0 -1", "0.5"),
        ("pow", "0.0 -1", "division by zero"),
        ("pow", "-8 0.5", "nan"),
        ("shl", "1 -1", "cannot shift by -1 bits"),
        ("round", "3.5", "4"),
        ("floor", "nan", "nan cannot be converted to an int"),
        ("min", "1 2.5", "1.0"),
        ("max", "1 2", "2"),
        ("max", "1 nan", "nan"),
        ("min", "true false", "false"),
        ("and", "true false", "false"),
        ("or", "true false", "true"),
        ("not", "false", "true"),
        ("not", "0", "`not` does not apply to (int)"),
        ("eq", "ab ab", "true"),
        ("ne", "ab ab", "false"),
        ("sqrt", "-1", "nan"),
        ("log", "0", "-inf"),
    ] {
        assert_eq!(outcome(named(name), operands), expected, "{name} {operands}");
    }
}

#[test]
fn float_functions_agree_with_python() {
    for (name, operands, expected) in [
        ("sqrt", "0.3", 0.5477225575051661),
        ("rsqrt", "0.3", 1.8257418583505538),
        ("exp", "0.3", 1.3498588075760032),
        ("expm1", "0.3", 0.3498588075760031),
        ("log", "0.3", -1.2039728043259361),
        ("log1p", "0.3", 0.26236426446749106),
        ("log2", "0.3", -1.7369655941662063),
        ("log10", "0.3", -0.5228787452803376),
        ("sin", "0.3", 0.29552020666133955),
        ("cos", "0.3", 0.955336489125606),
        ("tan", "0.3", 0.30933624960962325),
        ("tanh", "0.3", 0.2913126124515909),
        ("atan", "0.3", 0.2914567944778671),
        ("erf", "0.3", 0.3286267594591274),
        ("atan2", "1 -2", 2.677945044588987),
    ] {
        let found = evaluate(&named(name), &values(operands)).unwrap().as_float().unwrap();
        assert!((found - expected).abs() < 1e-15, "{name}: {found}");
    }
}

#[test]
fn kinds_and_effects_predict_what_happens() {
    let samples = values("true 0 -3 -9223372036854775808 0.0 -2.5 nan text");
    let mut operand_lists = vec![vec![]];
    for shorter in 0.. {
        let start: Vec<HostValue> = operand_lists[shorter].clone();
        if start.len() == 3 {
            break;
        }
        operand_lists.extend(samples.iter().map(|last| [&start[..], std::slice::from_ref(last)].concat()));
    }
    for op in
        number_ops().chain([HostOp::Select, HostOp::In, HostOp::Text(TextOp::Len), HostOp::Index, HostOp::RangeLength])
    {
        for operands in &operand_lists {
            let kinds: Vec<_> = operands.iter().map(|operand| operand.kind().unwrap()).collect();
            match (result_kind(&op, &kinds), evaluate(&op, operands)) {
                (Some(kind), Ok(result)) => assert_eq!(result.kind(), Some(kind), "{op} {operands:?}"),
                (Some(_), Err(_)) => assert_eq!(op.effect(), Effect::MayFail, "{op} {operands:?}"),
                (None, result) => assert!(result.is_err(), "{op} {operands:?}"),
            }
        }
    }
}

#[test]
fn a_choice_has_the_widest_kind() {
    assert_eq!(outcome(HostOp::Select, "true 1 2.5"), "1.0");
    assert_eq!(outcome(HostOp::Select, "false 7 true"), "1");
    assert_eq!(outcome(HostOp::Select, "false yes no"), "no");
}

#[test]
fn constants_are_equal_when_their_bits_are() {
    let constant = |text| value(text).to_constant().unwrap();
    assert_eq!(constant("nan"), Constant::Float(f64::NAN));
    assert_ne!(constant("0.0"), constant("-0.0"));
    assert_ne!(constant("1"), constant("true"));
}
