//! Data files with a few bytes changed, each read as the compiler and then the run would.

use std::panic::catch_unwind;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::{env, fs, io};

use tl_formats::Disk;
use tl_kernels::DType;
use tl_runtime::files::{
    Column, Contents, DecimalMark, Expected, Extent, Fields, Files, Load, StoredType, TableOptions,
};
use tl_runtime::host::{Host, HostOp, OutputStream};
use tl_runtime::value::{Constant, HostError, HostValue, Kind};

use super::{generators, mutate, setting};
use crate::support::{Scratch, capped, outcome, root};

/// Set in the process that is under the cap.
const CAPPED: &str = "FUZZ_IS_CAPPED";
const MARKS: &[u8] = b", ; \t \" \"\" \r \n \0 \xff\xfe \xef\xbb\xbf \xe9 \xe2\x88\x92 total NA . e - [ ] { } ( ) : ' \
                       null True <O8 >f8 |b1 BF16 \\ud800 \xff\xc0 \xff\xc2 \xff\xda PK\x01\x02";
const SAVED: &str = "let x = arange(9 * 17 * 3).reshape(9, 17, 3).to(u8)
                     save('a.jpg', x); save('grey.jpg', x[..., 0]); save('a.npz', {x: x[0], y: 0.5}); save('a.tsv', x[0])
                     save('a.wav', {samples: x[0, :2].float(), rate: 8000})
                     for name in ['rows.csv', 'rows.jsonl'] { save(name, {text: ['a, \\'b', '=é'], height: x[0, 0, :2]}) }";
const TOKENIZER: &str = r#"{"added_tokens": [], "normalizer": {"type": "Lowercase"},
    "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\s+"}, "behavior": "Isolated", "invert": false},
    "model": {"type": "BPE", "vocab": {"t": 0, "o": 1, "to": 2, " ": 3}, "merges": ["t o"]}}"#;

pub fn damaged_files() {
    if env::var_os(CAPPED).is_some() {
        return read_mutants();
    }
    let scratch = Scratch::with_program(SAVED);
    outcome(&mut capped(&scratch, 60, "tl run main.tl")).printed();
    fs::write(scratch.path().join("tokenizer.json"), TOKENIZER).unwrap();
    for entry in root().join("tests/programs/files").read_dir().unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), scratch.path().join(entry.file_name())).unwrap();
    }
    let seconds = 120 * setting("FUZZ_ROUNDS", 1) as u32;
    let mut again = capped(&scratch, seconds, "\"$SUITE\" damaged_files --nocapture");
    let result = outcome(again.env(CAPPED, "1").env("SUITE", env::current_exe().unwrap()));
    print!("{}", result.stdout);
    assert!(result.status == Some(0) && result.stdout.contains("1 passed"), "{}", result.stderr);
}

/// Of the files in the working folder.
fn read_mutants() {
    let marks: Vec<&[u8]> = MARKS.split(|&byte| byte == b' ').collect();
    let (mut count, mut accepted) = (0, 0);
    let names = fs::read_dir(".").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in Vec::from_iter(names.filter(|name| read(name, &TableOptions::default()).is_ok())) {
        let (original, path) = (fs::read(&name).unwrap(), format!("mutant-{name}"));
        for mut rng in generators(&name, 150) {
            let mut options = TableOptions::default();
            if name.ends_with("sv") {
                options.missing = rng.bool().then_some(Constant::Float(f64::NAN));
                let column = if rng.bool() { Column::Name("height".into()) } else { Column::Position(rng.i64(-3..3)) };
                options.columns = (rng.u8(..4) == 0).then(|| vec![column]);
                options.header = (rng.u8(..4) == 0).then(|| rng.bool());
                options.decimal =
                    rng.choice([None, None, None, Some(DecimalMark::Point), Some(DecimalMark::Comma)]).flatten();
            }
            let mutant = mutate::bytes(&mut rng, &original, &marks);
            fs::write(&path, &mutant).unwrap();
            match catch_unwind(|| read(&path, &options)) {
                Ok(Ok(())) => accepted += 1,
                Ok(Err(error)) => assert!(error.message.starts_with("cannot read `"), "{}", error.message),
                Err(_) => panic!("{name} with {options:?}: {}", mutant.escape_ascii()),
            }
            count += 1;
        }
    }
    println!("{count} files, of which {accepted} were read");
    assert!(accepted > count / 20 && accepted < count / 2, "the mutants no longer reach every stage");
}

fn read(path: &str, options: &TableOptions) -> Result<(), HostError> {
    let mut host = Host::new(Box::new(io::sink()), Rc::new(Disk::default()).environment());
    if Path::new(path).file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"tokenizer")) {
        let operands = [HostValue::Bool(true), HostValue::Str("To too".into())];
        _ = host.run(&HostOp::Encode(Disk::default().open_tokenizer(path)?), &operands);
        return Ok(());
    }
    let tensor = |StoredType { dtype, shape }| Expected::Tensor(dtype, shape.into_iter().map(Extent::Fixed).collect());
    let floats = |name: &str, rank| (Some(name.into()), Expected::Tensor(DType::F32, vec![Extent::Found; rank]));
    let items = match (!path.contains("rows.")).then(|| Disk::default().inspect(path, options)).transpose()? {
        None => vec![(Some("text".into()), Expected::Plain(Kind::Strings)), floats("height", 1)],
        Some(Contents::Tensor(stored)) => vec![(None, tensor(stored))],
        Some(Contents::Tensors(stored)) => stored.into_iter().map(|(name, it)| (Some(name), tensor(it))).collect(),
        Some(Contents::Text(_)) => vec![(None, Expected::Plain(Kind::Str))],
        Some(Contents::Json(_)) => Vec::new(),
        Some(Contents::Audio { .. }) => vec![floats("samples", 2)],
    };
    let fields: Fields = items.iter().filter_map(|(name, expected)| Some((name.clone()?, expected.clone()))).collect();
    for (name, expected) in items {
        let load = HostOp::Load(Arc::new(Load {
            name,
            expected,
            options: options.clone(),
            like: None,
            fields: fields.clone(),
        }));
        // Printing reads the first and the last element.
        let loaded = host.run(&load, &[HostValue::Str(path.into())])?;
        host.run(&HostOp::Print(OutputStream::Stdout), &loaded)?;
    }
    Ok(())
}
