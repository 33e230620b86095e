//! `save`: checks that a format can hold a value, and writes it.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use tl_kernels::DType;

use super::format::endings;
use super::load::shape_text;
use super::replace::replace;
use super::reserved::{Access, check_unreserved};
use super::{Format, image, npy, npz, safetensors, table};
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
    let refusal = |reason: &str, help: &str| Err(failure(path, reason).with_help(help));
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
        let longest = if format == Format::Png { image::MAX_PNG_SIDE } else { image::MAX_JPEG_SIDE };
        match format {
            Format::Safetensors if name.as_deref() == Some(safetensors::METADATA) => {
                return refusal("the format keeps the name `__metadata__` for itself", "choose another key");
            }
            Format::Npy | Format::Npz if npy::code(*dtype).is_none() => {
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
            Format::Png | Format::Jpeg if shape[..2].iter().flatten().product::<usize>() > image::MAX_PIXELS => {
                let reason = format!("an image has at most {} pixels, and this is {type_text}", image::MAX_PIXELS);
                return refusal(&reason, "use .npy");
            }
            _ => {}
        }
    }
    Ok(format)
}

/// Writes tensors and numbers under these names, or one without a name.
pub(crate) fn save(path: &str, names: &[Option<Arc<str>>], values: &[HostValue]) -> Result<(), HostError> {
    let tensors = values.iter().map(HostTensor::of).collect::<Result<Vec<_>, _>>()?;
    let types = names.iter().zip(&tensors).map(|(name, tensor)| Saved {
        name: name.clone(),
        dtype: tensor.dtype,
        shape: tensor.shape.iter().copied().map(Some).collect(),
    });
    let format = check_save(path, &types.collect::<Vec<_>>())?;
    check_unreserved(Path::new(path), Access::Save)?;
    let named: Vec<_> = names.iter().map(|name| name.as_deref().unwrap_or_default()).zip(tensors).collect();
    let outcome = replace(Path::new(path), |output| match format {
        Format::Safetensors => safetensors::write(output, named),
        Format::Npz => npz::write(output, &named),
        Format::Npy => npy::write(output, &named[0].1),
        Format::Table { separator } => table::write(output, &named[0].1, separator),
        Format::Png => image::write_png(output, &named[0].1),
        Format::Jpeg => image::write_jpeg(output, &named[0].1),
        Format::Shards | Format::Json | Format::Text => unreachable!("`check_save` refuses these"),
    });
    outcome.map_err(|error| match error.kind() {
        ErrorKind::NotFound => failure(path, "its folder does not exist").with_help("make the folder first"),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            failure(path, "the disk is full").with_help("make room and save again; what was there is unchanged")
        }
        ErrorKind::PermissionDenied => failure(path, "permission denied")
            .with_help("you need permission to write both the file and its folder; or save under another path"),
        // The error's own message would name the temporary file.
        kind if error.get_ref().is_some() && kind != ErrorKind::Other => failure(path, &kind.to_string()),
        _ => failure(path, &error.to_string()),
    })
}

fn failure(path: &str, reason: &str) -> HostError {
    HostError::new(format!("cannot save `{path}`: {reason}"))
}
