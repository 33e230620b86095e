//! NumPy's archives: zip files of arrays. An array that is not compressed is read in place.

use std::fmt::Display;
use std::io::{self, Cursor, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use tl_runtime::value::{HostError, HostTensor, SharedBytes};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::items::holds_pickles;
use super::{Item, Items, Source, npy};

pub(super) fn read(source: &Source) -> Result<Items, HostError> {
    let file = source.map()?;
    let archive = ZipArchive::new(Cursor::new(file.clone()));
    let archive = archive.map_err(|_| source.damaged("it is cut short, or is not an archive of NumPy arrays"))?;
    if holds_pickles(&file) {
        return Err(source.error("it is not an archive of NumPy arrays"));
    }
    let members = (0..archive.len()).map(|index| member(source, &file, archive.clone(), index));
    let items: Items = members.collect::<Result<_, _>>()?;
    if archive.has_duplicate_names() || items.len() < archive.len() {
        return Err(source.error("a name in it is repeated"));
    }
    Ok(items)
}

fn member(
    source: &Source,
    file: &SharedBytes,
    archive: ZipArchive<Cursor<SharedBytes>>,
    index: usize,
) -> Result<(Arc<str>, Item), HostError> {
    let mut reader = archive.clone();
    let mut entry = reader.by_index(index).map_err(|error| damaged(source, error))?;
    let file_name = entry.name().map_err(|error| damaged(source, error))?.into_owned();
    let Some(name) = file_name.strip_suffix(".npy") else {
        let error = source.error(&format!("`{file_name}` in it is not a NumPy array"));
        return Ok((file_name.into(), Item::Unsupported { shape: Vec::new(), error }));
    };
    let (subject, length) = (format!("`{name}`"), entry.size());
    if entry.compression() == CompressionMethod::Stored {
        let bytes =
            entry.data_start().and_then(|start| file.slice(start as usize..start.checked_add(length)? as usize));
        let bytes = bytes.ok_or_else(|| source.damaged(&format!("{subject} is cut short")))?;
        return Ok((name.into(), npy::read(source, &subject, bytes)?));
    }
    let inflate = {
        let source = source.clone();
        move || {
            // The buffer grows with what is really there, whatever length the archive claims.
            let (mut archive, mut bytes) = (archive.clone(), Vec::new());
            let entry = archive.by_index(index).map_err(|error| damaged(&source, error))?;
            entry.take(length.saturating_add(1)).read_to_end(&mut bytes).map_err(|error| match error.kind() {
                io::ErrorKind::OutOfMemory => source.too_large(length as usize),
                _ => damaged(&source, error),
            })?;
            Ok(bytes.into())
        }
    };
    Ok((name.into(), npy::read_lazily(source, &subject, &mut entry, length, inflate)?))
}

fn damaged(source: &Source, error: impl Display) -> HostError {
    source.damaged(&format!("it is damaged: {error}"))
}

pub(super) fn write(output: &mut (impl Write + Seek), tensors: &[(&str, HostTensor)]) -> io::Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    // If it were dropped after a failure, it would try to finish the archive and print an error of its own.
    let mut archive = ManuallyDrop::new(ZipWriter::new(output));
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options.large_file(true).with_alignment(64))?;
        npy::write(&mut *archive, tensor)?;
    }
    ManuallyDrop::into_inner(archive).finish()?;
    Ok(())
}
