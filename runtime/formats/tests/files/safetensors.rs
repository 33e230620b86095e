//! Safetensors files and their indexes.

use serde_json::json;
use tempfile::TempDir;

use super::*;

/// A safetensors file whose data starts at an odd offset.
fn safetensors(header: serde_json::Value, data: &[u8]) -> Vec<u8> {
    let mut header = header.to_string();
    header.extend(header.len().is_multiple_of(2).then_some(' '));
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn one_tensor(dtype: &str, shape: &[u64], length: usize) -> Vec<u8> {
    safetensors(json!({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, length]}}), &vec![0; length])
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
    let path = write(&folder, "model.safetensors", safetensors(header, &data));
    let [bias, weight] = load_all(&path, &TableOptions::default()).unwrap().try_into().unwrap();
    assert!(!weight.bytes.as_ptr().cast::<f32>().is_aligned());
    assert_eq!(weight.bytes.as_ptr_range().end, bias.bytes.as_ptr());
    assert_eq!(shown([weight, bias]), "[[1.5, -2.0]] -1");
}

#[test]
fn a_file_that_changed_since_compiling_is_refused() {
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "w.safetensors", one_tensor("F32", &[2], 8));
    let (mut host, compiled) = (host(), loads(&path, &TableOptions::default()).unwrap().remove(0));
    run_load(&mut host, &compiled, &path).unwrap();
    for (contents, expected) in [
        (one_tensor("F32", &[3], 12), "`w` is f32[3] in the file, not f32[2]"),
        (one_tensor("I32", &[2], 8), "`w` is i32[2] in the file, not f32[2]"),
        (safetensors(json!({}), &[]), "it has no `w`"),
    ] {
        write(&folder, "w.safetensors", contents);
        let message = run_load(&mut host, &compiled, &path).unwrap_err().message;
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
        ([&14_u64.to_le_bytes()[..], br#"{"w":1, "w":2}"#].concat(), "`w` is repeated"),
        (b"<!doctype html>".to_vec(), "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS pointer"),
    ]) {
        let message = inspect_bytes("bad.safetensors", contents).unwrap_err().message;
        assert!(message.contains("bad.safetensors") && message.contains(expected), "{message}");
    }
}

#[test]
fn unsigned_tensors_are_widened_and_other_dtypes_fail_alone() {
    let entry = |dtype, start, end| json!({"dtype": dtype, "shape": [], "data_offsets": [start, end]});
    let header = json!({"a": entry("U16", 0, 2), "b": entry("U32", 2, 6), "c": entry("U64", 6, 14), "d": entry("F8_E4M3", 14, 15)});
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "a.safetensors", safetensors(header, &[255; 15]));
    let loaded =
        loads(&path, &TableOptions::default()).unwrap().into_iter().map(|load| run_load(&mut host(), &load, &path));
    let [a, b, c, d] = Vec::from_iter(loaded).try_into().unwrap();
    let (a, b) = (a.unwrap(), b.unwrap());
    assert_eq!((a.dtype, b.dtype, shown([a, b])), (DType::I32, DType::I64, "65535 4294967295".to_owned()));
    assert!(c.unwrap_err().message.contains("`c` has the u64 18446744073709551615"));
    assert!(d.unwrap_err().message.contains("`d` has the dtype F8_E4M3"));
}

#[test]
fn an_index_must_agree_with_its_shards() {
    let folder = TempDir::new().unwrap();
    write(&folder, "one.safetensors", one_tensor("I8", &[2], 2));
    for (weight_map, expected) in [
        (json!({"w": "one.safetensors"}), "[0, 0]"),
        (json!({"v": "one.safetensors"}), "`v` is not in `one.safetensors`"),
        (json!({"w": "two.safetensors"}), "two.safetensors`: there is no such file"),
        (json!({"w": "../one.safetensors"}), "it names no file in its folder for `w`"),
        (json!(null), "it has no `weight_map`"),
    ] {
        let path = write(
            &folder,
            "model.safetensors.index.json",
            format!(r#"{{"metadata": [NaN], "weight_map": {weight_map}}}"#),
        );
        let found = outcome(&path, &TableOptions::default());
        assert!(found.contains(expected), "{found}");
    }
}
