//! Reads the embedded PTX and each kernel's register count from a CUBIN, which is a 64-bit ELF file.

use crate::error::{INVALID_IMAGE, Result, violation};
use crate::memory::from_bytes;
use std::collections::HashMap;
use std::ffi::CStr;

const SYMBOL_SIZE: usize = 24;
const REGISTER_COUNT_ATTRIBUTE: u8 = 0x2f;
const FORMAT_WITH_PAYLOAD: u8 = 4;

pub struct Image {
    pub ptx: String,
    /// Whether this is a CUBIN, not the text of PTX.
    pub is_binary: bool,
    pub registers: HashMap<String, usize>,
}

/// # Safety
/// `start` must point to a whole CUBIN or to a C string: the driver's interface gives no length.
pub unsafe fn read(start: *const u8) -> Result<Image> {
    // SAFETY: an ELF header holds a NUL too.
    let text = unsafe { CStr::from_ptr(start.cast()) }.to_string_lossy();
    if !text.starts_with("\x7fELF") {
        let is_ptx = text.contains(".version") && text.contains(".target");
        return is_ptx
            .then(|| Image { ptx: text.into(), is_binary: false, registers: HashMap::new() })
            .ok_or(INVALID_IMAGE);
    }
    // SAFETY: only the header is read, and what it says that the image holds.
    let part = |offset: usize, size: usize| unsafe { std::slice::from_raw_parts(start.add(offset), size) };
    let header = part(0, 64);
    let sections: Vec<_> = part(field(header, 40, 8), 64 * field(header, 60, 2)).chunks(64).collect();
    let contents = |section: &[u8]| part(field(section, 24, 8), field(section, 32, 8));
    let names = contents(sections.get(field(header, 62, 2)).ok_or(INVALID_IMAGE)?);
    let section =
        |name| sections.iter().find(|section| string(names, field(section, 0, 4)) == name).map(|s| contents(s));

    let ptx =
        section(".nv_debug_ptx_txt").ok_or_else(|| violation!("the CUBIN holds no PTX: compile with -lineinfo"))?;
    let [info, symbols, strings] = [".nv.info", ".symtab", ".strtab"].map(|name| section(name).unwrap_or_default());
    let registers = register_counts(info)
        .into_iter()
        .map(|(symbol, count)| (string(strings, field(symbols, symbol * SYMBOL_SIZE, 4)).to_owned(), count));
    Ok(Image { ptx: String::from_utf8_lossy(ptx).replace('\0', "\n"), is_binary: true, registers: registers.collect() })
}

/// Pairs of a symbol's index and its register count.
fn register_counts(mut info: &[u8]) -> Vec<(usize, usize)> {
    let mut counts = Vec::new();
    while let [format, attribute, _, _, rest @ ..] = info {
        if *attribute == REGISTER_COUNT_ATTRIBUTE {
            counts.push((field(rest, 0, 4), field(rest, 4, 4)));
        }
        let payload = if *format == FORMAT_WITH_PAYLOAD { field(info, 2, 2) } else { 0 };
        info = rest.get(payload..).unwrap_or_default();
    }
    counts
}

fn field(bytes: &[u8], offset: usize, size: usize) -> usize {
    bytes.get(offset..offset + size).map_or(0, from_bytes) as usize
}

fn string(table: &[u8], offset: usize) -> &str {
    let found = table.get(offset..).and_then(|bytes| CStr::from_bytes_until_nul(bytes).ok());
    found.and_then(|text| text.to_str().ok()).unwrap_or_default()
}
