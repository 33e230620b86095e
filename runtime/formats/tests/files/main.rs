//! Files that the tests write, as the compiler and then the run see them.

mod headers;
mod images;
mod like;
mod numpy;
#[cfg(unix)]
mod replacing;
mod safetensors;
mod saving;
mod tables;
mod tokenizer;

use std::rc::Rc;
use std::sync::Arc;
use std::{fs, io};

use tempfile::TempDir;
use tl_formats::Disk;
use tl_kernels::DType;
use tl_runtime::files::{
    Column, Contents, DecimalMark, Encoding, Expected, Extent, Files, Json, Load, Save, StoredType, TableOptions,
};
use tl_runtime::host::{Host, HostOp, evaluate};
use tl_runtime::value::{Constant, HostError, HostTensor, HostValue, Tree};

fn write(folder: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    path.to_str().unwrap().to_owned()
}

fn inspect_plain(path: &str) -> Result<Contents, HostError> {
    Disk::default().inspect(path, &TableOptions::default())
}

fn inspect_bytes(name: &str, contents: impl AsRef<[u8]>) -> Result<Contents, HostError> {
    inspect_plain(&write(&TempDir::new().unwrap(), name, contents))
}

fn host() -> Host {
    Host::new(Box::new(io::sink()), Rc::new(Disk::default()).environment())
}

/// The operations that the compiler makes of `load(path)`.
fn loads(path: &str, options: &TableOptions) -> Result<Vec<HostOp>, HostError> {
    let load = |name, StoredType { dtype, shape }| {
        let expected = Expected::Tensor(dtype, shape.into_iter().map(Extent::Fixed).collect());
        HostOp::Load(Arc::new(Load { name, expected, options: options.clone(), like: None, fields: [].into() }))
    };
    Ok(match Disk::default().inspect(path, options)? {
        Contents::Tensor(stored) => vec![load(None, stored)],
        Contents::Tensors(stored) => stored.into_iter().map(|(name, stored)| load(Some(name), stored)).collect(),
        other => panic!("{other:?}"),
    })
}

fn run_load(host: &mut Host, load: &HostOp, path: &str) -> Result<HostTensor, HostError> {
    match host.run(load, &[HostValue::Str(path.into())])?.remove(0) {
        HostValue::Tensor(tensor) => Ok(tensor),
        other => panic!("{other:?}"),
    }
}

fn load_all(path: &str, options: &TableOptions) -> Result<Vec<HostTensor>, HostError> {
    let mut host = host();
    loads(path, options)?.iter().map(|load| run_load(&mut host, load, path)).collect()
}

fn shown(tensors: impl IntoIterator<Item = HostTensor>) -> String {
    tensors.into_iter().map(|tensor| HostValue::Tensor(tensor).to_string()).collect::<Vec<_>>().join(" ")
}

/// The tensors in a file as `print` writes them, or the error and its help.
fn outcome(path: &str, options: &TableOptions) -> String {
    load_all(path, options).map_or_else(|error| format!("{}; {}", error.message, error.help.unwrap_or_default()), shown)
}

#[track_caller]
fn assert_reads(name: &str, contents: impl AsRef<[u8]>, options: &TableOptions, expected: &str) {
    let found = outcome(&write(&TempDir::new().unwrap(), name, &contents), options);
    let matches = if expected.starts_with('[') { found == expected } else { found.contains(expected) };
    assert!(matches, "{}\nexpected {expected}\n   found {found}", contents.as_ref().escape_ascii());
}

/// Shorthand for the arguments of `load`, such as `columns=x,1 missing=nan header=true`.
fn options(arguments: &str) -> TableOptions {
    let mut options = TableOptions::default();
    for (name, value) in arguments.split_whitespace().map(|argument| argument.split_once('=').unwrap()) {
        let column = |text: &str| text.parse().map_or(Column::Name(text.trim_matches('"').into()), Column::Position);
        match name {
            "columns" => options.columns = Some(value.split(',').map(column).collect()),
            "dtype" => options.dtype = DType::ALL.into_iter().find(|dtype| dtype.name() == value),
            "missing" => options.missing = Some(Constant::Float(value.parse().unwrap())),
            "header" => options.header = Some(value.parse().unwrap()),
            "decimal" => options.decimal = Some(if value == "," { DecimalMark::Comma } else { DecimalMark::Point }),
            "encoding" => options.encoding = Encoding::named(value).unwrap(),
            _ => panic!("{name}"),
        }
    }
    options
}

/// Each case is the text of a .csv file, its [`options`], and the tensor or a part of the error.
#[track_caller]
fn assert_tables(cases: &[(&str, &str, &str)]) {
    for (text, arguments, expected) in cases {
        assert_reads("a.csv", text, &options(arguments), expected);
    }
}

fn tensor(dtype: DType, shape: &[usize], elements: impl IntoIterator<Item = i64>) -> HostValue {
    let elements: Vec<HostValue> = elements.into_iter().map(HostValue::Int).collect();
    evaluate(&HostOp::Pack { dtype, shape: shape.to_vec() }, &elements).unwrap()
}

/// Saves one tensor, named `w` if the format has names.
fn save(host: &mut Host, path: &str, value: &HostValue) -> Result<(), HostError> {
    let has_names = path.ends_with(".safetensors") || path.ends_with(".npz");
    let outline = if has_names { Tree::Record(vec![("w".into(), Tree::Leaf(()))]) } else { Tree::Leaf(()) };
    host.run(&HostOp::Save(Arc::new(Save { outline, appends: false })), &[HostValue::Str(path.into()), value.clone()])
        .map(drop)
}

#[test]
fn json_keeps_its_order_and_text_loses_its_mark() {
    let Ok(Contents::Json(config)) = inspect_bytes("c.JSON", "\u{feff}{\"z\": 1, \"a\": [0.5, null]}") else {
        panic!()
    };
    let array = Json::List(vec![Json::Leaf(Constant::Float(0.5)), Json::None]);
    assert_eq!(config, Json::Record(vec![("z".into(), Json::Leaf(Constant::Int(1))), ("a".into(), array)]));
    assert_eq!(inspect_bytes("poem.txt", "\u{feff}é\r\nb\n"), Ok(Contents::Text("é\nb\n".into())));
}

#[test]
fn json_has_the_numbers_that_python_writes() {
    let text = "[NaN, Infinity, -Infinity, 0.1, 2.2250738585072011e-308, 1e2, 1000000000000000019884624838656]";
    let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.1, 2.225073858507201e-308, 100.0, 1e30];
    let expected = Json::List(floats.map(|value| Json::Leaf(Constant::Float(value))).into());
    assert_eq!(inspect_bytes("a.json", text), Ok(Contents::Json(expected)));
    assert_eq!(inspect_bytes("a.json", "9223372036854775807"), Ok(Contents::Json(Json::Leaf(Constant::Int(i64::MAX)))));
    for (text, expected) in [
        ("{\n\"a\": None}", "at line 2 column 7; JSON has `true`, `false` and `null`"),
        ("[True]", "JSON has `true`"),
        ("{'a': 1}", "straight double quotes"),
        ("[1, // one\n2]", "no comments"),
        ("[Inf]", "not valid JSON"),
        ("[1,]", "trailing comma"),
        ("1 2", "trailing characters"),
    ] {
        assert_reads("a.json", text, &TableOptions::default(), expected);
    }
}

#[test]
fn unreadable_files_say_why() {
    let folder = TempDir::new().unwrap();
    let inner_folder = folder.path().join("folder.txt");
    fs::create_dir(&inner_folder).unwrap();
    for (outcome, expected) in [
        (inspect_plain("absent.json"), "cannot read `absent.json`: there is no such file"),
        (inspect_plain(inner_folder.to_str().unwrap()), "not a regular file"),
        (inspect_plain("notes.docx"), "does not end in a known format"),
        (inspect_bytes("a.json", "{\n\"a\": }"), "line 2"),
        (inspect_bytes("a.json", "[".repeat(100_000)), "nest more than 100 deep"),
        (inspect_bytes("a.npy", b"\x80\x04\x95\x02\0\0\0\0\0\0\0K\x01."), "it holds pickles"),
        (
            inspect_bytes("a.safetensors", [&b"PK\x03\x04"[..], &[0; 26], b"model/data.pkl"].concat()),
            "it holds pickles",
        ),
        (inspect_bytes("a.json", r#"[{"a": 1, "a": 2}]"#), "`a` is repeated"),
        (inspect_bytes("a.txt", b"a\nb\xff"), "line 2 is not UTF-8"),
    ] {
        let message = outcome.unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
    assert!(inspect_plain("model.pt").unwrap_err().help.unwrap().contains("save_file"));
}
