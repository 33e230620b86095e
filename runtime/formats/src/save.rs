//! `save`: writes a value in a format, and words the system's errors for the user.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use tl_runtime::Interrupt;
use tl_runtime::files::{COMPLEX_PARTS, Format, cannot_save};
use tl_runtime::process::TemporaryFile;
use tl_runtime::value::{HostError, HostTensor, HostValue, Tree, write_json};

use super::append::Appender;
use super::replace::replace;
use super::rows::Rows;
use super::{audio, image, mapped, npy, npz, safetensors, table};

pub(super) fn save(
    path: &str,
    format: Format,
    value: &Tree<HostValue>,
    interrupt: &Interrupt,
) -> Result<(), HostError> {
    write(path, interrupt, |output| match (format, value) {
        (Format::Json, _) => write_json(output, value).and_then(|()| output.write_all(b"\n")),
        (Format::Text, _) => write_text(output, value),
        (Format::JsonLines, Tree::Record(fields)) => Rows::of(fields).write_json_lines(output),
        (Format::Table { separator }, Tree::Record(fields)) => Rows::of(fields).write_table(output, separator, true),
        (Format::Table { separator }, _) => table::write(output, &tensor(value), separator),
        (Format::Wav, _) => audio::write(output, value),
        (Format::Npy, Tree::Record(_)) => {
            npy::write_complex(output, COMPLEX_PARTS.map(|name| tensor(value.part(name).expect("it is complex"))))
        }
        (Format::Npy, _) => npy::write(output, &tensor(value)),
        (Format::Png, _) => image::write_png(output, &tensor(value)),
        (Format::Jpeg, _) => image::write_jpeg(output, &tensor(value)),
        (Format::Safetensors | Format::Npz, _) => {
            let flat = value.flattened();
            let named = flat.iter().map(|(name, leaf)| (name.as_deref().unwrap_or_default(), tensor(leaf)));
            let named = Vec::from_iter(named);
            if format == Format::Npz { npz::write(output, &named) } else { safetensors::write(output, named) }
        }
        (Format::Shards | Format::CompressedAudio | Format::JsonLines, _) => unreachable!("`check_save` refuses these"),
    })
}

/// Replaces the file at `path` by what `fill` writes.
pub(super) fn write(
    path: &str,
    interrupt: &Interrupt,
    fill: impl FnOnce(&mut BufWriter<&mut TemporaryFile>) -> io::Result<()>,
) -> Result<(), HostError> {
    replace(Path::new(path), interrupt, fill).map_err(|error| explain(path, error))
}

pub(super) fn append(path: &str, format: Format, value: &Tree<HostValue>) -> Result<(), HostError> {
    let attempt = || {
        let file = Appender::open(Path::new(path))?;
        let mut bytes = Vec::new();
        let is_unfinished_line = matches!(value, Tree::Leaf(HostValue::Str(_)));
        bytes.extend((!is_unfinished_line && !file.ends_line()?).then_some(b'\n'));
        match (format, value) {
            (Format::Text, _) => write_text(&mut bytes, value)?,
            (Format::JsonLines, Tree::Record(fields)) => {
                let rows = Rows::of(fields);
                rows.check_keys(file.contents()?)?;
                rows.write_json_lines(&mut bytes)?;
            }
            (Format::Table { separator }, Tree::Record(fields)) => {
                let mut rows = Rows::of(fields);
                let has_header = rows.follow_header(file.contents()?, separator)?;
                rows.write_table(&mut bytes, separator, !has_header)?;
            }
            (Format::Table { separator }, _) => {
                table::check_width(file.contents()?, &tensor(value), separator)?;
                table::write(&mut bytes, &tensor(value), separator)?;
            }
            _ => unreachable!("`check_save` refuses the others"),
        }
        mapped::check_mapped_files().map_err(io::Error::other)?;
        file.append(&bytes)
    };
    attempt().map_err(|error| explain(path, error))
}

/// A number becomes a 0-d tensor.
fn tensor(leaf: &Tree<HostValue>) -> HostTensor {
    let tensor = if let Tree::Leaf(value) = leaf { HostTensor::of(value).ok() } else { None };
    tensor.expect("`check_save` has seen a tensor or a number")
}

fn write_text(output: &mut impl Write, value: &Tree<HostValue>) -> io::Result<()> {
    match value {
        Tree::Leaf(HostValue::Str(text)) => output.write_all(text.as_bytes()),
        Tree::Leaf(HostValue::Strings(lines)) => lines.iter().try_for_each(|line| writeln!(output, "{line}")),
        _ => Ok(()),
    }
}

/// A writer's refusal of the value, with the remedy that [`explain`] passes on.
pub(super) fn refusal(reason: impl Into<String>, help: &str) -> io::Error {
    io::Error::other(HostError::new(reason).with_help(help))
}

fn explain(path: &str, error: io::Error) -> HostError {
    match (error.kind(), error.get_ref().map(|inner| inner.downcast_ref::<HostError>())) {
        (_, Some(Some(refusal))) => HostError { help: refusal.help.clone(), ..cannot_save(path, &refusal.message) },
        (ErrorKind::NotFound, _) => cannot_save(path, "its folder does not exist").with_help("make the folder first"),
        (ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _) => {
            cannot_save(path, "the disk is full").with_help("make room and save again; what was there is unchanged")
        }
        (ErrorKind::PermissionDenied, _) => cannot_save(path, "permission denied")
            .with_help("you need permission to write both the file and its folder; or save under another path"),
        // The error's own message would name the temporary file.
        (kind, Some(_)) if kind != ErrorKind::Other => cannot_save(path, &kind.to_string()),
        _ => cannot_save(path, &error.to_string()),
    }
}
