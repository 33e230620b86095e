//! `save`: what each format can hold, and how a file is replaced all at once.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use tl_kernels::DType;

use super::format::endings;
use super::load::shape_text;
use super::{Format, image, npy, npz, safetensors, table};
use crate::scratch::Scratch;
use crate::value::{HostError, HostTensor, HostValue};

/// A tensor on its way into a file, as far as its type is known.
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
        // The error's own words would name the temporary file.
        kind if error.get_ref().is_some() && kind != ErrorKind::Other => failure(path, &kind.to_string()),
        _ => failure(path, &error.to_string()),
    })
}

/// Fills a new file and renames it to `path`, so that the old one is whole until then, and after that for its readers.
fn replace(path: &Path, fill: impl FnOnce(&mut BufWriter<&mut Scratch>) -> io::Result<()>) -> io::Result<()> {
    // A link stays a link.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    let old = target.metadata().ok();
    match &old {
        Some(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        Some(old) if old.permissions().readonly() => return Err(io::Error::other("it is read-only")),
        _ => {}
    }
    let mut scratch = Scratch::inside(folder)?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        let _ = scratch.file().set_permissions(old.permissions());
    }
    let mut output = BufWriter::new(&mut scratch);
    fill(&mut output)?;
    output.into_inner()?.file().sync_all()?;
    super::check_mapped_files().map_err(io::Error::other)?;
    scratch.rename(&target)?;
    // This makes the rename last. Where a folder cannot be synced, a crash leaves the old file or the new.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn failure(path: &str, reason: &str) -> HostError {
    HostError::new(format!("cannot save `{path}`: {reason}"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_full_disk_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("w.npy");
        fs::write(&path, "old").unwrap();
        let outcome = replace(&path, |output| output.write_all(&[0; 100_000]).and(Err(ErrorKind::StorageFull.into())));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(
            (fs::read_to_string(&path).unwrap().as_str(), folder.path().read_dir().unwrap().count()),
            ("old", 1)
        );
    }
}
