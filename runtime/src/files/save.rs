//! What a `save` writes, and the check that a format can hold it.

use std::sync::Arc;

use tl_kernels::DType;

use super::format::{MAX_JPEG_SIDE, MAX_PIXELS, MAX_PNG_SIDE, SAFETENSORS_METADATA, endings};
use super::{Files, Format};
use crate::value::{HostError, HostTensor, HostValue};

/// The name and type of a tensor that is to be saved. A size is `None` if only the run knows it.
#[derive(Clone)]
pub struct Saved {
    pub name: Option<Arc<str>>,
    pub dtype: DType,
    pub shape: Vec<Option<usize>>,
}

/// The format of `path`, if it can hold `tensors`: one without a name, or any number with names.
pub fn check_save(path: &str, tensors: &[Saved]) -> Result<Format, HostError> {
    let refusal = |reason: &str, help: &str| Err(cannot_save(path, reason).with_help(help));
    if path.contains("://") {
        return refusal("it is an address", "`save` writes to this machine's disks only");
    }
    let Some(format) = Format::to_save(path) else {
        let help = format!("`save` writes {}", endings(Format::can_be_saved));
        return refusal("its name does not end in a format that tl writes", &help);
    };
    match (format.has_names(), matches!(tensors, [Saved { name: None, .. }])) {
        (true, true) => return refusal("it holds a list or record", "give the value a name, as in `{x}`, or use .npy"),
        (false, false) => return refusal("it holds one tensor", "a list or record goes in .safetensors or .npz"),
        _ => {}
    }
    for Saved { name, dtype, shape } in tensors {
        let type_text = format!("{dtype}{}", shape_text(shape));
        let longest = if format == Format::Png { MAX_PNG_SIDE } else { MAX_JPEG_SIDE };
        match format {
            Format::Safetensors if name.as_deref() == Some(SAFETENSORS_METADATA) => {
                return refusal("the format keeps the name `__metadata__` for itself", "choose another key");
            }
            Format::Npy | Format::Npz if *dtype == DType::BF16 => {
                return refusal(&format!("NumPy has no {dtype}"), "convert it with `.to(f32)`, or use .safetensors");
            }
            Format::Table { .. } if !matches!(shape.len(), 1 | 2) => {
                return refusal(&format!("a table is a 1-d or 2-d tensor, not {type_text}"), "reshape it, or use .npy");
            }
            Format::Png | Format::Jpeg
                if *dtype != DType::U8 || !matches!(shape[..], [_, _] | [_, _, None | Some(3)]) =>
            {
                let help = "`(x.clamp(0, 1) * 255).round().to(u8)` gives bytes; `x.permute(1, 2, 0)` puts colours last";
                return refusal(&format!("an image is u8[h, w] or u8[h, w, 3], not {type_text}"), help);
            }
            Format::Png | Format::Jpeg if shape.iter().flatten().any(|size| !(1..=longest).contains(size)) => {
                return refusal(
                    &format!("an image's sides are from 1 to {longest}, and this is {type_text}"),
                    "use .npy",
                );
            }
            Format::Png | Format::Jpeg if shape[..2].iter().flatten().product::<usize>() > MAX_PIXELS => {
                let reason = format!("an image has at most {} pixels, and this is {type_text}", MAX_PIXELS);
                return refusal(&reason, "use .npy");
            }
            _ => {}
        }
    }
    Ok(format)
}

/// Writes tensors and numbers under these names, or one without a name.
pub(crate) fn save(
    files: &dyn Files,
    path: &str,
    names: &[Option<Arc<str>>],
    values: &[HostValue],
) -> Result<(), HostError> {
    let tensors = values.iter().map(HostTensor::of).collect::<Result<Vec<_>, _>>()?;
    let types = names.iter().zip(&tensors).map(|(name, tensor)| Saved {
        name: name.clone(),
        dtype: tensor.dtype,
        shape: tensor.shape.iter().copied().map(Some).collect(),
    });
    let format = check_save(path, &types.collect::<Vec<_>>())?;
    files.save(path, format, names.iter().map(|name| name.as_deref().unwrap_or_default()).zip(tensors).collect())
}

pub fn cannot_save(path: &str, reason: &str) -> HostError {
    HostError::new(format!("cannot save `{path}`: {reason}"))
}

/// A shape as errors show it, with `_` for a size that is not known.
pub fn shape_text(shape: &[Option<usize>]) -> String {
    let sizes: Vec<String> = shape.iter().map(|size| size.map_or("_".to_owned(), |size| size.to_string())).collect();
    format!("[{}]", sizes.join(", "))
}
