//! File formats, which are chosen by the extension of a path.

use super::TableOptions;
use crate::value::HostError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Safetensors,
    /// An index of safetensors files.
    Shards,
    Npz,
    Npy,
    /// `save` writes this separator. `load` prefers it, but finds the real one in the text.
    Table {
        separator: u8,
    },
    Png,
    Jpeg,
    Json,
    JsonLines,
    Text,
    Wav,
    /// FLAC or MP3, which can only be loaded.
    CompressedAudio,
}

/// A path has the format of the first extension here that it ends in.
const ENDINGS: [(&str, Format); 15] = [
    (".safetensors", Format::Safetensors),
    (".safetensors.index.json", Format::Shards),
    (".npz", Format::Npz),
    (".npy", Format::Npy),
    (".csv", Format::Table { separator: b',' }),
    (".tsv", Format::Table { separator: b'\t' }),
    (".png", Format::Png),
    (".jpg", Format::Jpeg),
    (".jpeg", Format::Jpeg),
    (".json", Format::Json),
    (".jsonl", Format::JsonLines),
    (".txt", Format::Text),
    (".wav", Format::Wav),
    (".flac", Format::CompressedAudio),
    (".mp3", Format::CompressedAudio),
];

const PICKLES: [&str; 7] = [".pt", ".pth", ".bin", ".bin.index.json", ".ckpt", ".pkl", ".pickle"];
/// The help for a file that holds pickles.
pub const UNPICKLE: &str = "convert it once in Python: \
    `safetensors.torch.save_file(torch.load(path, weights_only=True), \"model.safetensors\")`";
const SPREADSHEETS: [&str; 3] = [".xlsx", ".xls", ".ods"];

pub const MAX_JPEG_SIDE: usize = u16::MAX as usize;
pub(super) const MAX_PNG_SIDE: usize = i32::MAX as usize;
pub const MAX_PIXELS: usize = 1 << 28;
/// The one name that a tensor in a safetensors file cannot have.
pub const SAFETENSORS_METADATA: &str = "__metadata__";

impl Format {
    fn of(path: &str) -> Option<Self> {
        ENDINGS.iter().find(|(ending, _)| ends_in(path, &[ending])).map(|(_, format)| *format)
    }

    /// The format in which `load` reads `path`, if it can with these options.
    pub fn to_load(path: &str, options: &TableOptions) -> Result<Self, HostError> {
        let refusal =
            |reason: &str, help: &str| Err(HostError::new(format!("cannot load `{path}`: {reason}")).with_help(help));
        let only_missing = TableOptions { missing: options.missing.clone(), ..TableOptions::default() };
        match Self::of(path) {
            _ if ends_in(path, &PICKLES) => {
                refusal("PyTorch's files are pickles, which only Python can read", UNPICKLE)
            }
            Some(format) if matches!(format, Self::Table { .. }) || *options == TableOptions::default() => Ok(format),
            Some(format @ (Self::JsonLines | Self::Json)) if *options == only_missing => Ok(format),
            Some(_) => refusal(
                "`columns`, `dtype`, `missing`, `header`, `decimal` and `encoding` are for .csv and .tsv files",
                "leave them out; `.to(dtype)` converts what is loaded",
            ),
            None if ends_in(path, &SPREADSHEETS) => refusal("it is a workbook", "save its sheet as a .csv file"),
            None => refusal("its name does not end in a known format", &format!("`load` reads {}", endings(|_| true))),
        }
    }

    pub fn to_save(path: &str) -> Option<Self> {
        Self::of(path).filter(|format| format.can_be_saved())
    }

    pub(super) fn can_be_saved(self) -> bool {
        !matches!(self, Self::Shards | Self::CompressedAudio)
    }

    pub(super) fn can_be_appended_to(self) -> bool {
        matches!(self, Self::Table { .. } | Self::JsonLines | Self::Text)
    }

    /// Whether it holds tensors by their keys.
    pub fn has_names(self) -> bool {
        matches!(self, Self::Safetensors | Self::Shards | Self::Npz)
    }
}

/// Lists the extensions of some formats, for a message.
pub(super) fn endings(keep: impl Fn(Format) -> bool) -> String {
    ENDINGS.iter().filter(|(_, format)| keep(*format)).map(|(ending, _)| *ending).collect::<Vec<_>>().join(", ")
}

pub(super) fn ends_in(path: &str, endings: &[&str]) -> bool {
    let path = path.to_lowercase();
    endings.iter().any(|ending| path.ends_with(ending))
}
