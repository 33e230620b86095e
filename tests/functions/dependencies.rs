//! What a program that embeds the compiler has to build.

use std::process::Command;

/// Parts of the names of crates that only `tl-formats` may bring in.
const FOR_FORMATS: [&str; 9] = ["tl-formats", "tls", "http", "ureq", "jpeg", "png", "zip", "csv", "tokenizers"];

#[test]
fn the_compiler_and_the_runtime_need_no_file_formats_and_no_network() {
    let arguments = "tree --frozen --package=tl --no-default-features --edges=normal --prefix=none".split(' ');
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    let tree = String::from_utf8(output.stdout).unwrap();
    let crates = Vec::from_iter(tree.lines().filter_map(|line| line.split(' ').next()));
    assert!(crates.contains(&"tl-runtime"), "{}", String::from_utf8_lossy(&output.stderr));
    let unwanted = Vec::from_iter(crates.iter().filter(|name| FOR_FORMATS.iter().any(|part| name.contains(part))));
    assert!(unwanted.is_empty(), "{unwanted:?}");
}
