//! Reads a program's text, which is UTF-8 unless a byte-order mark says that it is UTF-16.

use std::io::{self, Read};
use std::path::Path;

use tl_runtime::files::decode_text;

use crate::source::{Diagnostic, FileId, Sources};

/// Far above any real program. It keeps offsets within 32 bits, and ends the reading of an endless file.
pub const MAX_FILE_BYTES: usize = 16 << 20;

impl Sources {
    /// Reads a program that the user has named, from the disk. `path` becomes its name.
    pub fn read(&mut self, path: &Path) -> Result<FileId, Diagnostic> {
        let name = path.display().to_string();
        let file = std::fs::File::open(path).map_err(|cause| unreadable(&name, &cause))?;
        self.read_from(&name, file)
    }

    /// Reads a stream, such as standard input or a slice of bytes, to its end.
    pub fn read_from(&mut self, name: &str, stream: impl Read) -> Result<FileId, Diagnostic> {
        let mut bytes = Vec::new();
        stream.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|cause| unreadable(name, &cause))?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Diagnostic::error(format!("`{name}` is too large to be a program"))
                .note(format!("a program's file holds at most {} MiB", MAX_FILE_BYTES >> 20))
                .help("keep data in a file of its own, and read it with `load`"));
        }
        let text = decode_text(&bytes).map_err(|reason| {
            Diagnostic::error(format!("cannot read `{name}`: {reason}")).help("save the program as UTF-8")
        })?;
        Ok(self.add(name, text))
    }
}

pub fn unreadable(name: &str, cause: &io::Error) -> Diagnostic {
    let reason = match cause.kind() {
        io::ErrorKind::NotFound => "there is no such file".to_string(),
        io::ErrorKind::IsADirectory => "it is a folder".to_string(),
        io::ErrorKind::PermissionDenied => "permission denied".to_string(),
        _ => cause.to_string(),
    };
    Diagnostic::error(format!("cannot read `{name}`: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Span;

    fn refusal(read: impl FnOnce(&mut Sources) -> Result<FileId, Diagnostic>) -> String {
        let mut sources = Sources::default();
        read(&mut sources).unwrap_err().render(&sources)
    }

    #[test]
    fn places_count_characters_after_the_byte_order_mark() {
        let mut sources = Sources::default();
        let file = sources.read_from("a.tl", "\u{feff}a\r\ngröße + b".as_bytes()).unwrap();
        let span = Span::new(file, 13..14);
        assert_eq!((sources.text(span), sources.line(span)), ("b", 2));
        assert_eq!(sources.text(span.to(Span::new(file, 3..4))), "größe + b");
    }

    #[test]
    fn only_a_byte_order_mark_chooses_another_encoding() {
        let mut sources = Sources::default();
        let file = sources.read_from("a.tl", &b"\xff\xfea\0\xf6\0"[..]).unwrap();
        assert_eq!(sources.contents(file), "aö");
        assert!(refusal(|sources| sources.read_from("a.tl", &b"a\ngr\xf6"[..])).contains("line 2 is not UTF-8 text"));
    }

    #[test]
    fn unreadable_files_say_why() {
        assert!(refusal(|sources| sources.read(Path::new("absent.tl"))).contains("`absent.tl`: there is no such file"));
        assert!(refusal(|sources| sources.read(Path::new("."))).contains("it is a folder"));
        assert!(refusal(|sources| sources.read_from("endless", io::repeat(b' '))).contains("too large"));
    }
}
