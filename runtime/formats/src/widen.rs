//! Converts a file's elements to a wider dtype, which holds them exactly.

use half::{bf16, f16};
use tl_kernels::DType;
use tl_runtime::value::{HostError, SharedBytes};

use super::Source;

/// The unsigned dtypes that files have and tl lacks.
#[derive(Clone, Copy)]
pub(super) enum Unsigned {
    U16,
    U32,
    U64,
}

impl Unsigned {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::U16 => 2,
            Self::U32 => 4,
            Self::U64 => 8,
        }
    }

    pub(super) fn loaded_as(self) -> DType {
        match self {
            Self::U16 => DType::I32,
            Self::U32 | Self::U64 => DType::I64,
        }
    }

    /// Little-endian `data` as [`Self::loaded_as`]. Errors call the tensor `subject`.
    pub(super) fn widen(self, source: &Source, subject: &str, data: SharedBytes) -> Result<SharedBytes, HostError> {
        match self {
            Self::U16 => convert(source, &data, |raw| i32::from(u16::from_le_bytes(raw)).to_le_bytes()),
            Self::U32 => convert(source, &data, |raw| i64::from(u32::from_le_bytes(raw)).to_le_bytes()),
            Self::U64 => {
                let mut values = data.as_chunks().0.iter().map(|raw| u64::from_le_bytes(*raw));
                let Some(value) = values.find(|value| i64::try_from(*value).is_err()) else { return Ok(data) };
                let error = source.error(&format!("{subject} has the u64 {value}, which i64 cannot hold"));
                Err(error.with_help("save it as f64, or save its bits with NumPy's `.view(np.int64)`"))
            }
        }
    }
}

/// Whether `to` is a float that holds every value of the float `from`, and more.
pub(super) fn is_wider_float(from: DType, to: DType) -> bool {
    from.is_float() && to.is_float() && to.bytes() > from.bytes()
}

/// `data` as `to`, for which [`is_wider_float`] holds.
pub(super) fn floats(source: &Source, data: &[u8], from: DType, to: DType) -> Result<SharedBytes, HostError> {
    match (from, to) {
        (DType::F16, DType::F32) => convert(source, data, |raw| f16::from_le_bytes(raw).to_f32().to_le_bytes()),
        (DType::F16, DType::F64) => convert(source, data, |raw| f16::from_le_bytes(raw).to_f64().to_le_bytes()),
        (DType::BF16, DType::F32) => convert(source, data, |raw| bf16::from_le_bytes(raw).to_f32().to_le_bytes()),
        (DType::BF16, DType::F64) => convert(source, data, |raw| bf16::from_le_bytes(raw).to_f64().to_le_bytes()),
        (DType::F32, DType::F64) => convert(source, data, |raw| f64::from(f32::from_le_bytes(raw)).to_le_bytes()),
        _ => unreachable!("{to} is not a wider float than {from}"),
    }
}

fn convert<const FROM: usize, const TO: usize>(
    source: &Source,
    data: &[u8],
    element: impl Fn([u8; FROM]) -> [u8; TO],
) -> Result<SharedBytes, HostError> {
    let mut bytes = source.buffer(data.len() / FROM * TO)?;
    bytes.extend(data.as_chunks().0.iter().flat_map(|raw| element(*raw)));
    Ok(bytes.into())
}
