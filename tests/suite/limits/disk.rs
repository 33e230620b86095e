//! Files that are too large to read, and disks that fill up.

use std::fs::{self, File};
use std::io::Write;

use libtest_mimic::Trial;

use super::{assert_refused, run_in};
use crate::support::{Scratch, named_trials, outcome, shell};

pub fn trials() -> Vec<Trial> {
    named_trials![a_kill_or_a_full_disk_leaves_the_old_file, files_too_large_are_refused, a_wide_table_is_read_once]
}

/// A limit on the size of files stops `save` halfway: by a signal that kills, or, if that is ignored, by an error.
fn a_kill_or_a_full_disk_leaves_the_old_file() {
    let (image, tree) = ("randint(256, [arg('side', 2)] * 2, dtype=u8)", "{w: rand(arg('side', 2) ** 2)}");
    for (name, value) in [
        ("a.safetensors", tree),
        ("a.npz", tree),
        ("a.npy", image),
        ("a.csv", image),
        ("a.png", image),
        ("a.jpg", image),
    ] {
        let scratch = Scratch::with_program(&format!("save('{name}', {value})"));
        let (saved, file_count) =
            (|| fs::read(scratch.path().join(name)).unwrap(), || scratch.path().read_dir().unwrap().count());
        run_in(&scratch).printed();
        let old = saved();

        let save = |before: &str| outcome(&mut shell(&scratch, &format!("{before}; exec tl run main.tl side=200")));
        assert_refused(save("trap '' XFSZ; ulimit -f 16"), &format!("cannot save `{name}`"));
        assert_eq!((saved(), file_count()), (old.clone(), 2));

        assert!(save("ulimit -c 0 -f 16").signal.is_some());
        assert_eq!((saved(), file_count()), (old.clone(), 3), "the new file was begun, and the old one is whole");

        save("true").printed();
        assert!(saved().len() > 16 << 10);
    }
}

fn files_too_large_are_refused() {
    let header = format!("{:117}\n", "{'descr': '>f4', 'fortran_order': False, 'shape': (600000000,), }");
    let array = [&b"\x93NUMPY\x01\0\x76\0"[..], header.as_bytes()].concat();
    let items = format!("[{}0]", "0,".repeat(1 << 22));
    // The files are sparse, so only their first bytes take room on the disk.
    for (name, start, length, expected) in [
        ("a.txt", &b""[..], 1 << 30, "more than 512 MiB of text"),
        ("a.csv", b"\xe9", 1 << 30, "more than 512 MiB of text"),
        ("a.npy", &array, 2_400_000_128, "not enough memory for its 2400000000 bytes"),
        ("a.safetensors", b"", 1 << 40, "cannot read `a.safetensors`"),
        ("a.json", items.as_bytes(), items.len() as u64, "more than 4194304 items"),
        (
            "a.jpg",
            b"\xff\xd8\xff\xc0\0\x0b\x08\x3e\x80\x3e\x80\x01\x01\x11\0\xff\xda\0\x08\x01\x01\0\0\x3f\0",
            40,
            "16000 by 16000",
        ),
    ] {
        let scratch = Scratch::with_program(&format!("print(load('{name}'))"));
        let mut file = File::create(scratch.path().join(name)).unwrap();
        file.write_all(start).and_then(|()| file.set_len(length)).unwrap();
        assert_refused(run_in(&scratch), expected);
    }
}

/// Neither finding the columns nor checking the row that may be a total takes a pass for each column.
fn a_wide_table_is_read_once() {
    let scratch = Scratch::with_program("print(load('a.csv', columns=[f'c{i}' for i in range(20_000)]).sum())");
    let header: String = (0..20_000).map(|at| format!(",c{at}")).collect();
    let table = format!("name{header}\nfirst{}\ntotal{}\n", ",1".repeat(20_000), ",2".repeat(20_000));
    fs::write(scratch.path().join("a.csv"), table).unwrap();
    assert_eq!(run_in(&scratch).printed(), "60000.0\n");
}
