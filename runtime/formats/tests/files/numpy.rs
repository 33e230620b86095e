//! NumPy's arrays and archives.

use std::io::Write;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::*;

fn array(descriptor: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [&b"\x93NUMPY\x02\0"[..], &(header.len() as u32).to_le_bytes(), header.as_bytes(), data].concat()
}

fn archive(members: &[(&str, &[u8])], method: CompressionMethod) -> Vec<u8> {
    let mut archive = ZipWriter::new(io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn an_array_reads_the_same_alone_and_in_an_archive() {
    let big_endian: Vec<u8> = (0..12_i16).flat_map(i16::to_be_bytes).collect();
    for (bytes, expected) in [
        (array("'<i2'", "False", "(2L,)", &[1, 0, 0, 1]), "[1, 256]"),
        (array("'>i2'", "True", "(2, 3, 2)", &big_endian), "[[[0, 6], [2, 8], [4, 10]], [[1, 7], [3, 9], [5, 11]]]"),
        (array("'<f4'", "True", "(2, 0)", &[]), "[[], []]"),
        (array("'|O'", "False", "(1,)", b"pickle"), "holds pickled objects"),
        (array("'<u2'", "False", "(2,)", &[1, 0, 255, 255]), "[1, 65535]"),
        (array("'>u4'", "True", "(1, 2)", &[0, 0, 0, 1, 255, 255, 255, 255]), "[[1, 4294967295]]"),
        (array("'<u8'", "False", "(1,)", &i64::MAX.to_le_bytes()), "[9223372036854775807]"),
        (array("'<u8'", "False", "(1,)", &[255; 8]), "has the u64 18446744073709551615, which i64 cannot hold"),
        (array("'<c32'", "False", "(1,)", &[0; 32]), "has the dtype `<c32`"),
        (array("[('a', '<f4')]", "False", "(1,)", &[0; 4]), "has the dtype `record`"),
        (array("'|u1'", "False", "(1099511627776,)", &[0]), "is cut short"),
        (array("'|u1'", "False", "(1,)", &[0, 0]), "is longer than its header says"),
        (array("'|u1'", "False", "(0, 1099511627776, 1099511627776)", &[]), "impossible shape"),
        (array("'|u1'", "False", "(-1,)", &[0]), "has a wrong header"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "is not a NumPy array"),
    ] {
        assert_reads("a.npy", &bytes, &TableOptions::default(), expected);
        for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
            assert_reads("a.npz", archive(&[("w.npy", &bytes)], method), &TableOptions::default(), expected);
        }
    }
}

#[test]
fn an_entry_that_cannot_be_loaded_fails_alone() {
    let (good, text) = (array("'|u1'", "False", "()", &[7]), array("'<U1'", "False", "(1,)", b"a\0\0\0"));
    let objects = array("'|O'", "False", "()", b"pickle");
    let members = [("a.npy", &good[..]), ("b.npy", &text), ("c.npy", &objects), ("d.txt", b"notes")];
    let folder = TempDir::new().unwrap();
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let path = write(&folder, "a.npz", archive(&members, method));
        let loads = loads(&path, &TableOptions::default()).unwrap();
        assert_eq!(shown(run_load(&mut host(), &loads[0], &path)), "7");
        for (index, expected) in [(1, "`b` has the dtype `<U1`"), (2, "`c` holds pickled"), (3, "`d.txt` in it")] {
            assert!(run_load(&mut host(), &loads[index], &path).unwrap_err().message.contains(expected));
        }
    }
}

#[test]
fn an_archive_holds_arrays_of_different_names() {
    let bytes = array("'|u1'", "False", "()", &[7]);
    let mut twice = archive(&[("a.npy", &bytes), ("b.npy", &bytes)], CompressionMethod::Stored);
    while let Some(at) = twice.windows(5).position(|name| name == b"b.npy") {
        twice[at] = b'a';
    }
    assert_reads("a.npz", twice, &TableOptions::default(), "a name in it is repeated");
    let other = archive(&[("notes.txt", b"")], CompressionMethod::Stored);
    assert_reads("a.npz", other, &TableOptions::default(), "`notes.txt` in it is not a NumPy array");
}
