//! Tokenizers.

use serde_json::json;
use tl_runtime::files::Tokenizer;

use super::*;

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
    Disk::default().open_tokenizer(&write(&TempDir::new().unwrap(), "tokenizer.json", file.to_string())).unwrap()
}

#[test]
fn a_tokenizer_neither_pads_nor_cuts_and_keeps_special_tokens() {
    let tokenizer = tokenizer();
    let (yes, no) = (HostValue::Bool(true), HostValue::Bool(false));
    let results = host().run(&HostOp::Encode(tokenizer.clone()), &[yes, HostValue::Str("to be or".into())]).unwrap();
    assert_eq!((&results[0], results[1].to_string().as_str()), (&HostValue::Int(5), "[3, 1, 2, 0, 3]"));
    assert_eq!(evaluate(&HostOp::Decode(tokenizer), &[results[1].clone(), no]).unwrap().to_string(), "<s> to be ? <s>");
}

#[test]
fn an_id_beyond_the_vocabulary_is_skipped_and_a_negative_one_is_an_error() {
    let decode =
        |id| evaluate(&HostOp::Decode(tokenizer()), &[tensor(DType::I64, &[2], [id, 2]), HostValue::Bool(false)]);
    assert_eq!([4, (1 << 32) + 1].map(|id| decode(id).unwrap().to_string()), ["be", "be"]);
    assert_eq!(decode(-1).unwrap_err().message, "a token id cannot be negative, but this is -1");
}

/// Llama 2's decoder turns a whole run of byte tokens into U+FFFD while its last character is unfinished.
#[test]
fn the_pieces_of_a_stream_add_up_with_byte_fallback() {
    let vocabulary = serde_json::Map::from_iter((0..256).map(|byte| (format!("<0x{byte:02X}>"), json!(byte))));
    let file = json!({
        "added_tokens": [],
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": true},
    });
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "tokenizer.json", file.to_string());
    let decode = HostOp::Decode(Disk::default().open_tokenizer(&path).unwrap());
    let text = "aé你🙂🙂好b".repeat(5);
    for (context, step) in [(usize::MAX, 1), (32, 1), (32, 3), (13, 2)] {
        let piece = |start: usize| {
            let (first, end) = (start.saturating_sub(context), text.len().min(start + step));
            let ids = tensor(DType::I64, &[end - first], text.as_bytes()[first..end].iter().map(|&byte| byte.into()));
            evaluate(&decode, &[ids, HostValue::Bool(false), HostValue::Int((start - first) as i64)])
                .unwrap()
                .to_string()
        };
        assert_eq!((0..text.len()).step_by(step).map(piece).collect::<String>(), text);
    }
}

#[test]
fn other_or_damaged_json_is_not_a_tokenizer() {
    for text in [r#"{"n_head": 12}"#, r#"{"normalizer": {"type": "Precompiled"}}"#, r#"{"decoder": {"type": "#] {
        let error = Disk::default().open_tokenizer(&write(&TempDir::new().unwrap(), "config.json", text)).unwrap_err();
        assert!(error.message.contains("config.json`: it is not a tokenizer"), "{error}");
    }
}
