//! Type promotion: PyTorch's rules for the dtype of a result.

use tl_kernels::DType;
use tl_runtime::value::Kind;

use crate::library::{Value, kind_of_elements};

/// The smallest dtype that holds both.
pub(super) fn promote(a: DType, b: DType) -> DType {
    match (a.min(b), a.max(b)) {
        (DType::U8, DType::I8) => DType::I16,
        (DType::F16, DType::BF16) => DType::F32,
        (_, wider) => wider,
    }
}

/// The dtype of a tensor that is made from a number of this kind.
pub(super) fn default_dtype(kind: Kind) -> DType {
    match kind {
        Kind::Bool => DType::Bool,
        Kind::Int => DType::I64,
        Kind::Float | Kind::Str | Kind::Strings => DType::F32,
    }
}

/// The promoted dtype of tensors and numbers. A 0-d tensor counts only if it is of a higher kind (bool, integer, float)
/// than the tensors with dimensions, and a number only if it is of a higher kind than every tensor.
pub fn result_dtype(operands: &[Value]) -> DType {
    let among = |has_dimensions: bool| {
        let tensors = operands.iter().filter_map(Value::as_tensor);
        tensors.filter(|tensor| (tensor.rank() > 0) == has_dimensions).map(|tensor| tensor.dtype).reduce(promote)
    };
    let numbers = operands.iter().filter_map(Value::kind).max().map(default_dtype);
    let winner =
        |strong: DType, weak: DType| if kind_of_elements(weak) > kind_of_elements(strong) { weak } else { strong };
    [among(true), among(false), numbers].into_iter().flatten().reduce(winner).unwrap_or(DType::F32)
}

/// Wraps `int` around to the range of an integer dtype.
pub(super) fn wrapped(int: i64, dtype: DType) -> i64 {
    let dropped = 64 - 8 * dtype.bytes();
    if dtype == DType::U8 { int & 0xff } else { int << dropped >> dropped }
}
