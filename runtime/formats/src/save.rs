//! `save`: writes tensors in a format, and words the system's errors for the user.

use std::io::ErrorKind;
use std::path::Path;

use tl_runtime::Interrupt;
use tl_runtime::files::{Format, cannot_save};
use tl_runtime::value::{HostError, HostTensor};

use super::replace::replace;
use super::{image, npy, npz, safetensors, table};

pub(super) fn save(
    path: &str,
    format: Format,
    named: Vec<(&str, HostTensor)>,
    interrupt: &Interrupt,
) -> Result<(), HostError> {
    let outcome = replace(Path::new(path), interrupt, |output| match format {
        Format::Safetensors => safetensors::write(output, named),
        Format::Npz => npz::write(output, &named),
        Format::Npy => npy::write(output, &named[0].1),
        Format::Table { separator } => table::write(output, &named[0].1, separator),
        Format::Png => image::write_png(output, &named[0].1),
        Format::Jpeg => image::write_jpeg(output, &named[0].1),
        Format::Shards | Format::Json | Format::Text => unreachable!("`check_save` refuses these"),
    });
    outcome.map_err(|error| match error.kind() {
        ErrorKind::NotFound => cannot_save(path, "its folder does not exist").with_help("make the folder first"),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            cannot_save(path, "the disk is full").with_help("make room and save again; what was there is unchanged")
        }
        ErrorKind::PermissionDenied => cannot_save(path, "permission denied")
            .with_help("you need permission to write both the file and its folder; or save under another path"),
        // The error's own message would name the temporary file.
        kind if error.get_ref().is_some() && kind != ErrorKind::Other => cannot_save(path, &kind.to_string()),
        _ => cannot_save(path, &error.to_string()),
    })
}
