//! Why a run stopped, in the user's terms.

use crate::device::{DeviceError, DeviceId};
use crate::memory::{Purpose, Space, readable_bytes};
use crate::plan::{CheckKind, Origin};
use crate::value::HostError;

#[derive(Debug)]
pub struct RunError {
    pub error: HostError,
    pub origin: Option<Origin>,
}

impl RunError {
    /// Blames `origin`, unless a more exact place is known.
    pub(crate) fn or_at(self, origin: Origin) -> Self {
        Self { origin: self.origin.or(Some(origin)), ..self }
    }

    /// The error for an out-of-bounds access, which was refused before it was made.
    #[cold]
    pub(crate) fn out_of_bounds() -> Self {
        HostError::new("internal error: this operation would leave its tensors' memory")
            .with_help("this is a bug in tl, not in your program; please report it with the program")
            .into()
    }

    pub(crate) fn allocating(error: DeviceError, purpose: Purpose, bytes: usize) -> Self {
        let DeviceError::OutOfMemory = error else { return error.into() };
        let (memory, help) = match purpose.space() {
            Space::Device(DeviceId::Cpu) => ("memory on cpu".to_owned(), ""),
            Space::Device(gpu) => (format!("memory on {gpu}"), ", or make large tensors `@cpu`, to be streamed in"),
            Space::Pinned | Space::Staging => ("pinned memory".to_owned(), ""),
        };
        HostError::new(format!("out of {memory}: this needs {} more", readable_bytes(bytes)))
            .with_help(format!("work on a smaller batch or slice at a time{help}"))
            .into()
    }
}

impl From<HostError> for RunError {
    fn from(error: HostError) -> Self {
        Self { error, origin: None }
    }
}

impl From<DeviceError> for RunError {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::OutOfMemory => HostError::new("the GPU is out of memory").into(),
            DeviceError::Failed(cause) => HostError::new(cause).into(),
        }
    }
}

impl HostError {
    pub(crate) fn failed_check(kind: CheckKind, [value, limit]: [i64; 2]) -> Self {
        match kind {
            CheckKind::Index => Self::new(format!("index {value} is out of range for a dimension of size {limit}")),
            CheckKind::DivisionByZero => Self::new("integer division by zero")
                .with_help("replace the zeros of the divisor first, as in `where(d == 0, 1, d)`"),
            CheckKind::Probabilities => Self::new("probabilities must be finite, not negative, and not all zero")
                .with_help("`softmax` makes probabilities of logits"),
            CheckKind::FillValue(dtype) => Self::new(format!("a tensor of dtype {dtype} cannot hold this fill value"))
                .with_help("fill with a smaller value, or use a wider dtype"),
            CheckKind::Singular => {
                Self::new("the matrix is singular").with_help("`linalg.lstsq` and `linalg.pinv` take any matrix")
            }
            CheckKind::PositiveDefinite => Self::new("the matrix is not positive definite")
                .with_help("if only rounding has spoilt it, add a little to its diagonal, or use f64"),
            CheckKind::Convergence => Self::new("the factorization does not converge")
                .with_help("see that the matrix holds no NaN or infinity"),
            CheckKind::UnitInterval => Self::new("a probability or a quantile must be from 0 to 1")
                .with_help("`sigmoid` makes probabilities of logits, and `clamp` cuts off a rounding error"),
        }
    }
}
