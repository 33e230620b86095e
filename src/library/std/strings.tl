# Strings and tokenizers.

fn _str_method_split(text, sep: str = none, maxsplit: int = -1) {
    if sep == none { _text("split_words", [text, maxsplit]) } else { _text("split", [text, sep, maxsplit]) }
}

fn _str_method_splitlines(text, keepends: bool = false) => _text("split_lines", [text, keepends])
fn _str_method_strip(text, chars: str = none) => text.lstrip(chars).rstrip(chars)
fn _str_method_lstrip(text, chars: str = none) => _text("strip_start", [text] + _given(chars))
fn _str_method_rstrip(text, chars: str = none) => _text("strip_end", [text] + _given(chars))

# `prefix` may be a list, of which any may match.
fn _str_method_startswith(text, prefix) => _matches_any("starts_with", text, prefix)
fn _str_method_endswith(text, suffix) => _matches_any("ends_with", text, suffix)

fn _matches_any(operation, text, parts) {
    let matches = false
    parts = if _kind(parts) in ["list", "str[_]"] { parts } else { [parts] }
    for part in parts {
        if _kind(part) != "str" { _needs("a string, or a list of strings", part) }
        matches = matches | _text(operation, [text, part])
    }
    matches
}

fn _str_method_replace(text, old: str, new: str, count: int = -1) => _text("replace", [text, old, new, count])
fn _str_method_lower(text) => _text("lower", [text])
fn _str_method_upper(text) => _text("upper", [text])
fn _str_method_join(separator, items) => _text("join", [separator, items])

fn _str_method_find(text, sub: str, start: int = none, end: int = none) {
    _text("find_in_text", [text, sub, _or(start, 0), _or(end, _unlimited())])
}

fn _unlimited() => 9223372036854775807

# The text's bytes, as `u8[n]`.
fn utf8(text: str) => _utf8(text)

# The text in `u8[n]`. What is not UTF-8 becomes U+FFFD.
fn from_utf8(bytes: tensor) {
    if bytes.dtype != u8 or bytes.ndim > 1 { _needs("u8[n]", bytes, "convert it with `.to(u8).flatten()`") }
    _from_utf8(bytes)
}

# A record of `encode`, `encode_batch`, `decode` and `chat`, from a `tokenizer.json`. See [tokenizers](text.md#tokenizers).
fn tokenizer(path: str) {
    let opened = _open_tokenizer(path)

    fn encode(text: str, pair: str = none, add_special_tokens: bool = true) {
        _encode(opened, add_special_tokens, [text] + _given(pair))
    }

    fn encode_batch(texts, pairs=none, max_length: int = none) {
        let lists, max_length = [_strings(items) for items in [texts] + _given(pairs)], _or(max_length, _unlimited())
        let counts = [len(lists[0]), len(lists[-1])]
        _require(counts[0] == counts[1], "needs a pair for each of {} texts, but got {}", counts)
        _require(max_length > 0, "needs a `max_length` of at least 1, but got {}", [max_length])
        let ids, mask, type_ids = _encode_batch(opened, max_length, lists)
        {ids, mask, type_ids}
    }

    fn decode(ids, skip_special_tokens: bool = false, start: int = none) {
        ids = if _is_tensor(ids) { ids } else { @cpu { _tensor(ids, if ids == [] { i64 } else { none }) } }
        if _is_float(ids.dtype) or ids.dtype == bool { _needs("integer ids", ids) }
        if start == none { return _decode(opened, [ids, skip_special_tokens]) }
        # What an id adds depends only on the few before it.
        let flat = flatten(ids)
        let before = len(flat[:start])
        let context = minimum(before, 32)
        _decode(opened, [flat[before - context:], skip_special_tokens, context])
    }

    fn chat(messages, add_generation_prompt: bool = true) => _chat(path, _messages(messages), add_generation_prompt)

    {encode, encode_batch, decode, chat}
}

# Checks a list of `{role, content}`, or one such record of lists.
fn _messages(messages) {
    let wanted = "a list of `{role, content}`, or `{role: str[n], content: str[n]}`"
    let records = _listed(messages)
    for message in records {
        if _kind(message) != "record" or "role" not in message or "content" not in message { _needs(wanted, message) }
    }
    if _kind(messages) == "list" { return messages }
    for key in keys(messages) {
        if _kind(messages[key]) == "str" { _needs(wanted, messages, "put a single message in a list") }
        messages[key] = _strings(messages[key])
        let counts = [len(messages.role), len(messages[key])]
        _require(counts[0] == counts[1], "needs lists of one length, but got {} and {}", counts)
    }
    messages
}
