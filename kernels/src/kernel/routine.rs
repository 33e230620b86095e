//! The kernels that are not fused: each is one algorithm over dense buffers.

use crate::{DType, Dim, Form, Kernel, ReduceOp, Scalar, ScalarType};

/// A routine's comment starts with `[axes]: inputs -> output`. Any later outputs are its [`Routine::work_space`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    TruePositions(TruePositions),
    Scan(Scan),
    Sort(Sort),
    Scatter(Scatter),
    Bitcast(Bitcast),
    Factorize(Factorize),
    Substitute(Substitute),
    Fourier(Fourier),
}

/// `[n, count]: bool[n], i64[n / SEGMENT] -> i32[count] or i64[count]`: the positions of the true elements, in order.
/// The compiler promises that there are `count` of them, and that the second input holds how many there are up to the
/// end of each whole [segment](Self::SEGMENT). So each segment is written independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TruePositions;

impl TruePositions {
    pub const SEGMENT: usize = 128;
}

/// `[outer, length, inner]: x -> x`: the inclusive sums, products or maxima along `length`. Never bool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scan(pub ReduceOp);

impl Scan {
    pub const OPS: [ReduceOp; 3] = [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Max];
}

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

/// `[n, count]: from[n] -> x[count]`: the same bytes, as another dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bitcast {
    pub from: DType,
}

/// `[batch, m, n, width]: x[batch, m, n] -> x[batch, height, width]`: the factors of each f32 or f64 matrix, one above
/// the other. [`Self::height`] says how many rows they have. They are all NaN if the matrix has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factorize {
    /// L, from the lower triangle.
    Cholesky,
    /// L below the diagonal and U in the rest, and then a row with the original position of each row. What follows a
    /// pivot of zero is not defined.
    Lu,
    /// Q, and then the transpose of R. The width is `m`, or the lesser of `m` and `n`.
    Qr,
    /// A row of singular values from the greatest down, and then U and V. The width is the lesser or the greater of `m`
    /// and `n`, and zeros fill the narrower factors.
    Svd { has_vectors: bool },
    /// From the lower triangle, a row of eigenvalues from the least up, and then the eigenvectors as columns.
    Eigh { has_vectors: bool },
}

impl Factorize {
    /// A GPU gives each matrix a warp, with a lane for each column.
    pub const MAX_GPU_WIDTH: i64 = 32;

    pub fn name(self) -> &'static str {
        match self {
            Self::Cholesky => "cholesky",
            Self::Lu => "lu",
            Self::Qr => "qr",
            Self::Svd { has_vectors: true } => "svd",
            Self::Svd { has_vectors: false } => "svdvals",
            Self::Eigh { has_vectors: true } => "eigh",
            Self::Eigh { has_vectors: false } => "eigvalsh",
        }
    }

    /// The height is the sum of `m`, `n` and 1, each times its factor here.
    pub fn height(self) -> [usize; 3] {
        match self {
            Self::Cholesky => [1, 0, 0],
            Self::Lu | Self::Eigh { has_vectors: true } => [1, 0, 1],
            Self::Qr => [1, 1, 0],
            Self::Svd { has_vectors: true } => [1, 1, 1],
            Self::Svd { has_vectors: false } | Self::Eigh { has_vectors: false } => [0, 0, 1],
        }
    }

    /// Whether a GPU has a kernel for it. `width` is `None` unless it is a constant.
    pub fn runs_on_gpu(self, width: Option<i64>) -> bool {
        matches!(self, Self::Cholesky | Self::Lu) && width.is_some_and(|width| width <= Self::MAX_GPU_WIDTH)
    }

    fn fits(self, [m, n, width]: [usize; 3]) -> bool {
        match self {
            Self::Cholesky | Self::Lu | Self::Eigh { .. } => m == n && width == n,
            Self::Qr => width == m.min(n) || width == m,
            Self::Svd { .. } => width == m.min(n) || width == m.max(n),
        }
    }
}

/// `[batch, n, width]: a[batch, n, n], b[batch, n, width] -> x[batch, n, width]`: solves `a @ x = b` in f32 or f64.
/// It reads only one triangle of `a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Substitute {
    pub is_upper: bool,
    /// Whether the diagonal is taken to be ones.
    pub is_unit: bool,
}

/// `[outer, length, inner]: x -> x`: the discrete Fourier transform along `length`, unscaled, in f32 or f64. A complex
/// buffer holds all the real parts, and then all the imaginary ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fourier {
    Forward,
    Inverse,
    /// Of a real signal, with the first `length / 2 + 1` frequencies as its result.
    FromReal,
    /// The inverse for those. It ignores the imaginary parts that a real signal cannot have.
    ToReal,
}

impl Fourier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "fft",
            Self::Inverse => "ifft",
            Self::FromReal => "rfft",
            Self::ToReal => "irfft",
        }
    }

    /// How many floats one line has in the input, and in the output.
    pub(crate) fn line_floats(self, length: usize) -> [usize; 2] {
        match self {
            Self::Forward | Self::Inverse => [2 * length; 2],
            Self::FromReal => [length, 2 * (length / 2 + 1)],
            Self::ToReal => [2 * (length / 2 + 1), length],
        }
    }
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
            Self::Bitcast(_) => "bitcast",
            Self::Factorize(factorize) => factorize.name(),
            Self::Substitute(_) => "solve_triangular",
            Self::Fourier(fourier) => fourier.name(),
        }
    }

    /// The kernel that works on elements of `dtype`.
    pub fn kernel(self, dtype: DType, axes: Vec<Dim>, numbers: Vec<ScalarType>) -> Kernel {
        let (inputs, result) = match self {
            Self::TruePositions(_) => (vec![DType::Bool, DType::I64], dtype),
            Self::Scan(_) | Self::Factorize(_) | Self::Fourier(_) => (vec![dtype], dtype),
            Self::Bitcast(Bitcast { from }) => (vec![from], dtype),
            Self::Substitute(_) => (vec![dtype, dtype], dtype),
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
    /// order, and two sets of keys. A Fourier transform has two complex signals, which its stages write by turns.
    pub fn work_space(self, dtype: DType) -> impl Iterator<Item = (DType, i64)> {
        let buffers: &[_] = match self {
            Self::TruePositions(_) | Self::Scan(_) | Self::Bitcast(_) | Self::Factorize(_) | Self::Substitute(_) => &[],
            Self::Fourier(Fourier::Forward | Fourier::Inverse) => &[(dtype, 2)],
            Self::Fourier(Fourier::FromReal | Fourier::ToReal) => &[(dtype, 4)],
            Self::Sort(_) if dtype.bytes() > 4 => &[(DType::I64, 1), (DType::I64, 2)],
            Self::Sort(_) => &[(DType::I64, 1), (DType::I32, 2)],
            Self::Scatter(_) => &[(DType::I64, 1), (DType::I64, 1), (DType::I64, 2)],
        };
        [0, 1, 2].map(|position| buffers.get(position).copied()).into_iter().flatten()
    }

    /// Whether `kernel` has the axes, buffers and numbers of this routine, and nothing else.
    pub(super) fn describes(self, kernel: &Kernel) -> bool {
        let dtype = self.element_dtype(kernel);
        let is_wide_float = matches!(dtype, DType::F32 | DType::F64);
        let (axes, is_supported) = match self {
            Self::TruePositions(_) => (2, matches!(dtype, DType::I32 | DType::I64)),
            Self::Scan(Scan(op)) => (3, Scan::OPS.contains(&op) && dtype != DType::Bool),
            Self::Sort(_) | Self::Bitcast(_) => (2, true),
            Self::Factorize(_) => (4, is_wide_float),
            Self::Substitute(_) | Self::Fourier(_) => (3, is_wide_float),
            Self::Scatter(_) => (3, true),
        };
        is_supported
            && kernel.axes.len() == axes
            && *kernel == self.kernel(dtype, kernel.axes.clone(), kernel.numbers.clone())
    }

    /// The lengths of the buffers of a kernel that this routine describes, or `None` if its extents are impossible.
    #[inline]
    pub(crate) fn lengths(self, kernel: &Kernel, numbers: &[Scalar], on_cpu: bool) -> Option<Lengths> {
        let extent = |axis: usize| kernel.axes.get(axis).map_or(Some(1), |dim| dim.resolve(numbers).try_into().ok());
        let [first, second, third]: [usize; 3] = [extent(0)?, extent(1)?, extent(2)?];
        let all = || first.checked_mul(second)?.checked_mul(third);
        let (dtype, times) = (self.element_dtype(kernel), |a: usize, b: usize| first.checked_mul(a)?.checked_mul(b));
        let (inputs, result) = match self {
            Self::TruePositions(_) => ([first, first / TruePositions::SEGMENT], second),
            Self::Scan(_) | Self::Sort(_) => ([all()?, 0], all()?),
            Self::Scatter(_) => ([second, second.checked_mul(third)?], first.checked_mul(third)?),
            Self::Bitcast(Bitcast { from }) => {
                (times(from.bytes(), 1)? == second.checked_mul(dtype.bytes())?).then_some(([first, 0], second))?
            }
            Self::Factorize(factorize) => {
                let (width, [of_rows, of_columns, more]) = (extent(3)?, factorize.height());
                let result = times(of_rows * second + of_columns * third + more, width)?;
                factorize.fits([second, third, width]).then_some(([all()?, 0], result))?
            }
            Self::Substitute(_) => ([times(second, second)?, all()?], all()?),
            Self::Fourier(fourier) => {
                let [input, output] = fourier.line_floats(second);
                ([times(input, third)?, 0], times(output, third)?)
            }
        };
        let mut outputs = [result, 0, 0, 0];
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
            Self::TruePositions(_) | Self::Scan(_) | Self::Bitcast(_) => false,
            Self::Factorize(_) | Self::Substitute(_) | Self::Fourier(_) => false,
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
