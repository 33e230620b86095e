//! The kernels that are not fused: each is one algorithm over dense buffers.

use crate::{DType, Dim, Form, Kernel, ReduceOp, Scalar, ScalarType};

/// A routine's comment starts with `[axes]: inputs -> output`. Any later outputs are its [`Routine::work_space`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    TruePositions(TruePositions),
    Scan(Scan),
    Sort(Sort),
    Scatter(Scatter),
}

/// `[n, count]: bool[n], i64[n / SEGMENT] -> i32[count] or i64[count]`: the positions of the true elements, in order.
/// The compiler promises that there are `count` of them, and that the second input holds how many there are up to the
/// end of each whole [segment](Self::SEGMENT). So each segment is written independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TruePositions;

impl TruePositions {
    pub const SEGMENT: usize = 128;
}

/// `[outer, length, inner]: x -> x`: the inclusive sums or products along `length`. Never bool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scan(pub ReduceOp);

/// `[rows, length]: x -> i64`: the positions that put each row in order. NaN is the greatest value, -0.0 equals 0.0,
/// and equal elements keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    pub descending: bool,
}

/// `[targets, n, width]: i64[n], x[n, width] -> x[targets, width]`: sets the output's row at each position to the row
/// of values, or adds that to it. Positions outside the output are skipped, and the last write wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    pub adds: bool,
}

/// How many elements each buffer of a routine has in one launch. Buffers that the routine lacks have none.
pub(crate) struct Lengths {
    pub inputs: [usize; 2],
    pub outputs: [usize; 4],
}

impl Routine {
    /// What messages and profiles call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::TruePositions(_) => "nonzero",
            Self::Scan(_) => "scan",
            Self::Sort(_) => "sort",
            Self::Scatter(_) => "scatter",
        }
    }

    /// The kernel that works on elements of `dtype`.
    pub fn kernel(self, dtype: DType, axes: Vec<Dim>, numbers: Vec<ScalarType>) -> Kernel {
        let (inputs, result) = match self {
            Self::TruePositions(_) => (vec![DType::Bool, DType::I64], dtype),
            Self::Scan(_) => (vec![dtype], dtype),
            Self::Sort(_) => (vec![dtype], DType::I64),
            Self::Scatter(_) => (vec![DType::I64, dtype], dtype),
        };
        let outputs = [result].into_iter().chain(self.work_space(dtype).map(|(dtype, _)| dtype)).collect();
        let (body, stores, checks) = Default::default();
        Kernel { inputs, outputs, numbers, axes, form: Form::Routine(self), body, stores, checks }
    }

    /// The extra outputs that serve as work space. Each has a dtype, and a number of elements for each element of the
    /// first input.
    ///
    /// A scatter sorts its positions. So in both a sort and a scatter, the last three outputs are the order, a spare
    /// order, and two sets of keys.
    pub fn work_space(self, dtype: DType) -> impl Iterator<Item = (DType, i64)> {
        let buffers: &[_] = match self {
            Self::TruePositions(_) | Self::Scan(_) => &[],
            Self::Sort(_) if dtype.bytes() > 4 => &[(DType::I64, 1), (DType::I64, 2)],
            Self::Sort(_) => &[(DType::I64, 1), (DType::I32, 2)],
            Self::Scatter(_) => &[(DType::I64, 1), (DType::I64, 1), (DType::I64, 2)],
        };
        buffers.iter().copied()
    }

    /// Whether `kernel` has the axes, buffers and numbers of this routine, and nothing else.
    pub(super) fn describes(self, kernel: &Kernel) -> bool {
        let dtype = self.element_dtype(kernel);
        let (axes, is_supported) = match self {
            Self::TruePositions(_) => (2, matches!(dtype, DType::I32 | DType::I64)),
            Self::Scan(Scan(op)) => (3, matches!(op, ReduceOp::Sum | ReduceOp::Prod) && dtype != DType::Bool),
            Self::Sort(_) => (2, true),
            Self::Scatter(_) => (3, true),
        };
        is_supported
            && kernel.axes.len() == axes
            && *kernel == self.kernel(dtype, kernel.axes.clone(), kernel.numbers.clone())
    }

    /// The lengths of the buffers of a kernel that this routine describes, or `None` if one is negative or overflows.
    #[inline]
    pub(crate) fn lengths(self, kernel: &Kernel, numbers: &[Scalar], on_cpu: bool) -> Option<Lengths> {
        let extent = |axis: usize| kernel.axes.get(axis).map_or(Some(1), |dim| dim.resolve(numbers).try_into().ok());
        let [first, second, third]: [usize; 3] = [extent(0)?, extent(1)?, extent(2)?];
        let all = || first.checked_mul(second)?.checked_mul(third);
        let (inputs, result) = match self {
            Self::TruePositions(_) => ([first, first / TruePositions::SEGMENT], second),
            Self::Scan(_) | Self::Sort(_) => ([all()?, 0], all()?),
            Self::Scatter(_) => ([second, second.checked_mul(third)?], first.checked_mul(third)?),
        };
        let (dtype, mut outputs) = (self.element_dtype(kernel), [result, 0, 0, 0]);
        if !on_cpu || self.sorts_on_cpu(dtype) {
            for (length, (_, multiple)) in outputs[1..].iter_mut().zip(self.work_space(dtype)) {
                *length = inputs[0].checked_mul(multiple as usize)?;
            }
        }
        Some(Lengths { inputs, outputs })
    }

    /// Whether the CPU sorts for this routine. If it does not, a launch on the CPU needs no work space.
    pub fn sorts_on_cpu(self, dtype: DType) -> bool {
        match self {
            Self::TruePositions(_) | Self::Scan(_) => false,
            Self::Sort(_) => true,
            // Adding into a half in place would round after each addition, so a row's values are sorted together and
            // rounded once.
            Self::Scatter(Scatter { adds }) => adds && dtype.is_float() && dtype.is_narrow(),
        }
    }

    /// The dtype that was given to [`Self::kernel`].
    fn element_dtype(self, kernel: &Kernel) -> DType {
        let dtype = if let Self::Sort(_) = self { kernel.inputs.first() } else { kernel.outputs.first() };
        dtype.copied().unwrap_or(DType::I64)
    }
}
