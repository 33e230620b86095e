//! Files that the tests write, as the compiler and then the run see them.

use std::{fs, io};

use serde_json::json;
use tempfile::TempDir;
use tl_kernels::DType;
use tl_runtime::files::{Contents, StoredTensor, Tokenizer, inspect};
use tl_runtime::host::{Host, HostError, HostOp, HostTensor, HostValue, evaluate};

fn write(folder: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    fs::write(&path, contents).unwrap();
    path.to_str().unwrap().to_owned()
}

fn inspect_bytes(name: &str, contents: impl AsRef<[u8]>) -> Result<Contents, HostError> {
    inspect(&write(&TempDir::new().unwrap(), name, contents))
}

/// A safetensors file whose data starts at an odd offset.
fn safetensors(header: serde_json::Value, data: &[u8]) -> Vec<u8> {
    let mut header = header.to_string();
    header.extend(header.len().is_multiple_of(2).then_some(' '));
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn one_tensor(dtype: &str, shape: &[u64], length: usize) -> Vec<u8> {
    safetensors(json!({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, length]}}), &vec![0; length])
}

fn tensors(path: &str) -> Vec<StoredTensor> {
    match inspect(path).unwrap() {
        Contents::Tensors(tensors) => tensors,
        other => panic!("{other:?}"),
    }
}

fn host() -> Host {
    Host::new(Box::new(io::sink()))
}

fn load(host: &mut Host, stored: &StoredTensor) -> Result<HostTensor, HostError> {
    match host.run(&HostOp::Load(stored.clone()), &[])?.remove(0) {
        HostValue::Tensor(tensor) => Ok(tensor),
        other => panic!("{other:?}"),
    }
}

#[test]
fn unaligned_tensors_are_read_in_place_from_one_map() {
    let header = json!({
        "__metadata__": {"format": "pt"},
        "h.0.w": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]},
        "b": {"dtype": "I8", "shape": [], "data_offsets": [8, 9]},
    });
    let data = [&1.5f32.to_le_bytes()[..], &(-2f32).to_le_bytes(), &[255]].concat();
    let folder = TempDir::new().unwrap();
    let stored = tensors(&write(&folder, "model.safetensors", safetensors(header, &data)));
    assert_eq!(HostOp::Load(stored[1].clone()).to_string(), r#"load "h.0.w" from "model.safetensors""#);

    let mut host = host();
    let (bias, weight) = (load(&mut host, &stored[0]).unwrap(), load(&mut host, &stored[1]).unwrap());
    assert!(weight.bytes.is_mapped() && !weight.bytes.as_ptr().cast::<f32>().is_aligned());
    assert_eq!(weight.bytes.as_ptr_range().end, bias.bytes.as_ptr());
    drop(host);
    assert_eq!(HostValue::Tensor(weight).to_string(), "[[1.5, -2.0]]");
    assert_eq!(HostValue::Tensor(bias).to_string(), "-1");
}

#[test]
fn a_file_that_changed_since_compiling_is_refused() {
    let folder = TempDir::new().unwrap();
    let stored = tensors(&write(&folder, "w.safetensors", one_tensor("F32", &[2], 8))).remove(0);
    for (contents, expected) in [
        (one_tensor("F32", &[3], 12), "`w` was f32[2] and is f32[3]"),
        (one_tensor("I32", &[2], 8), "`w` was f32[2] and is i32[2]"),
        (safetensors(json!({}), &[]), "`w` is gone"),
    ] {
        write(&folder, "w.safetensors", contents);
        let message = load(&mut host(), &stored).unwrap_err().message;
        assert!(message.ends_with(expected), "{message}");
    }
}

#[test]
fn a_damaged_safetensors_file_is_named_with_its_fault() {
    let whole = one_tensor("F32", &[2], 8);
    let cut_short = (0..whole.len()).map(|length| (whole[..length].to_vec(), "cut short"));
    for (contents, expected) in cut_short.chain([
        (one_tensor("F32", &[3], 8), "its header is wrong"),
        (one_tensor("F32", &[1 << 40, 1 << 40], 8), "its header is wrong"),
        (one_tensor("F32", &[0, 1 << 40, 1 << 40], 0), "impossible shape"),
        (one_tensor("U16", &[4], 8), "`w` has the dtype U16"),
        (b"<!doctype html>".to_vec(), "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS pointer"),
    ]) {
        let message = inspect_bytes("bad.safetensors", contents).unwrap_err().message;
        assert!(message.contains("bad.safetensors") && message.contains(expected), "{message}");
    }
}

#[test]
fn json_keeps_its_order_and_text_loses_its_mark() {
    let Ok(Contents::Json(config)) = inspect_bytes("c.JSON", "\u{feff}{\"z\": 1, \"a\": [0.5, null]}") else {
        panic!()
    };
    assert_eq!(config.to_string(), r#"{"z":1,"a":[0.5,null]}"#);
    assert_eq!(inspect_bytes("poem.txt", "\u{feff}é\r\nb\n"), Ok(Contents::Text("é\nb\n".into())));
}

#[test]
fn unreadable_files_say_why() {
    let folder = TempDir::new().unwrap();
    let inner_folder = folder.path().join("folder.txt");
    fs::create_dir(&inner_folder).unwrap();
    for (outcome, expected) in [
        (inspect("absent.json"), "cannot read `absent.json`: there is no such file"),
        (inspect(inner_folder.to_str().unwrap()), "not a regular file"),
        (inspect("notes.docx"), "does not end in a known format"),
        (inspect_bytes("a.json", "{\n\"a\": }"), "line 2"),
        (inspect_bytes("a.json", "[".repeat(100_000)), "not valid JSON"),
        (inspect_bytes("a.txt", b"a\nb\xff"), "line 2 is not UTF-8"),
    ] {
        let message = outcome.unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
    assert!(inspect("model.pt").unwrap_err().help.unwrap().contains("save_file"));
}

/// A tokenizer whose file asks for padding to 8 tokens and truncation to 3.
fn tokenizer() -> Tokenizer {
    let file = json!({
        "truncation": {"max_length": 3, "strategy": "LongestFirst", "stride": 0},
        "padding": {"strategy": {"Fixed": 8}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "?"},
        "added_tokens": [{"id": 3, "content": "<s>", "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 3], "sep": ["<s>", 3]},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "to": 1, "be": 2, "<s>": 3}, "unk_token": "?"},
    });
    Tokenizer::open(&write(&TempDir::new().unwrap(), "tokenizer.json", file.to_string())).unwrap()
}

#[test]
fn a_tokenizer_neither_pads_nor_cuts_and_keeps_special_tokens() {
    let tokenizer = tokenizer();
    let results = host().run(&HostOp::Encode(tokenizer.clone()), &[HostValue::Str("to be or".into())]).unwrap();
    assert_eq!((&results[0], results[1].to_string().as_str()), (&HostValue::Int(5), "[3, 1, 2, 0, 3]"));
    assert_eq!(evaluate(&HostOp::Decode(tokenizer), &results[1..]).unwrap().to_string(), "<s> to be ? <s>");
}

#[test]
fn an_id_outside_the_vocabulary_is_an_error() {
    for id in [4, -1, (1 << 32) + 1] {
        let ids = evaluate(&HostOp::Pack { dtype: DType::I64, shape: vec![] }, &[HostValue::Int(id)]).unwrap();
        let message = evaluate(&HostOp::Decode(tokenizer()), &[ids]).unwrap_err().message;
        assert_eq!(message, format!("token id {id} is not in the tokenizer's vocabulary of 4 tokens"));
    }
}

#[test]
fn other_or_damaged_json_is_not_a_tokenizer() {
    for text in [r#"{"n_head": 12}"#, r#"{"normalizer": {"type": "Precompiled"}}"#, r#"{"decoder": {"type": "#] {
        let error = Tokenizer::open(&write(&TempDir::new().unwrap(), "config.json", text)).unwrap_err();
        assert!(error.message.contains("config.json`: it is not a tokenizer"), "{error}");
    }
}
