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
        let error = Disk::default().open_tokenizer(&write(&TempDir::new().unwrap(), "config.json", text)).unwrap_err();
        assert!(error.message.contains("config.json`: it is not a tokenizer"), "{error}");
    }
}
