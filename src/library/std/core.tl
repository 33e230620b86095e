# Output, sequences, trees and files; and the helpers that the other files share.

# `x` as a `dtype=` argument asks, which may be `none`.
fn _as(x, dtype) => _cast(x, _or(dtype, x.dtype))

# Halves are computed in f32.
fn _upcast(x) => if _is_half(x.dtype) { _cast(x, f32) } else { x }

# The compile error for an argument of the wrong type.
fn _needs(wanted, found, help=none) => _fail(f"needs {wanted}, but got {_describe(found)}", help)

fn _check_float(x) {
    if not _is_float(x.dtype) { _needs("a float tensor", x, "convert it with `.float()`") }
}

fn _check_one_dtype(a, b) {
    if a.dtype != b.dtype { _fail(f"needs operands of one dtype, but got {a.dtype} and {b.dtype}", none) }
}

fn _product(numbers) {
    let product = 1
    for number in numbers { product *= number }
    product
}

fn _every(conditions) {
    let holds = true
    for condition in conditions { holds = holds & condition }
    holds
}

fn _chain(lists) {
    let items = []
    for part in lists { items += part }
    items
}

# The argument `name`, which must be one of these strings.
fn _choice(value, name, choices) {
    if _constant(value, f"`{name}`") in choices { return value }
    let listed = f"\"{choices[0]}\""
    for place, choice in enumerate(choices[1:], 2) {
        listed += (if place == len(choices) { " or " } else { ", " }) + f"\"{choice}\""
    }
    _needs(f"{listed} for `{name}`", value)
}

# Floats get 6 significant digits, and a tensor of over 1,000 elements is shortened.
fn print(values: rest, sep: str = " ", end: str = "\n") => _print(values, sep, end)
# Stops the program unless the condition holds.
fn assert(condition, message=none) => _assert(condition, message)
# Also takes lists and records, on any devices. A failure names the worst element.
fn assert_close(a, b, rtol=1e-4, atol=1e-5) => _assert_close(a, b, rtol, atol)
# The constant given as `name=value` on the command line, of its default's type.
fn arg(name: str, default) => _arg(name, default)

# The median seconds of `f()` after one warm-up, GPU work included. `f` must return its work, which each call redoes.
fn timeit(f, repeat: int = 10) {
    _require(repeat > 0, "needs at least one repeat, but got {}", [repeat])
    _timed(f, repeat)
}

fn str(value) => f"{value}"
# A number, also from a tensor with one element. `x.int()` is a cast.
fn int(value) => if _kind(value) == "int" { value } else { _unary("trunc", _one_number(value)) }
# A number, also from a tensor with one element. `x.float()` is a cast.
fn float(value) => _unary("float", _one_number(value))
fn _one_number(value) => if _is_tensor(value) { _item(value) } else { _number(value) }

fn len(sequence) => _len(sequence)
# The items of a sequence of constant length, or a constant string's characters.
fn list(sequence=[]) => _list(sequence)
fn enumerate(iterable, start: int = 0) => _enumerate(iterable, start)
fn zip(sequences: rest) => _zip(sequences)

fn range(start: int, stop: int = none, step: int = 1) {
    if stop == none and not _is(step, 1) { _needs("an int to stop at", stop) }
    if stop == none { _range(0, start, step) } else { _range(start, stop, step) }
}

# Cuts a tensor, or a list or record of tensors, along the first dimension. Each loop over it starts and shuffles anew.
fn batches(data, size: int, shuffle: bool = false, drop_last: bool = false) {
    _require(size > 0, "needs a size of at least 1, but got {}", [size])
    _batches(data, size, shuffle, _constant(drop_last, "`drop_last`"), _batch_order)
}

fn _batch_order(rows, shuffle) => if shuffle { randperm(rows) } else { arange(rows) }

# The same items. A loop over them shows a bar if standard error is a terminal.
fn progress(sequence) => _progress(sequence)

# A record's keys, as a list of strings in their written order.
fn keys(record) => _keys(record)
# A record's fields, as a list.
fn values(record) => [record[key] for key in _keys(record)]
# Everything in nested lists and records that is neither, as one list.
fn leaves(tree) => _leaves(tree)
# The same lists and records with `f` of each leaf. Further trees of that structure give `f` further arguments.
fn tree_map(f, tree, others: rest) => _tree_map(f, tree, others)
# The devices of the tensors in a list or record, each once.
fn devices(tree) => _devices(tree)

# Reads a [file](files.md), whose type is known before the run. `like` gives the type for a run-time path.
fn load(path: str, *, like=none, columns=none, dtype=none, missing=none, header=none, decimal=none, encoding=none) {
    _load(path, like, columns, dtype, missing, header, decimal, encoding)
}
# Writes a [file](files.md) whole, or leaves the old one.
fn save(path: str, value) => _save(path, value)
# A constant: whether the file was there before the run.
fn exists(path: str) => _exists(path)

# The text's bytes, as `u8[n]`.
fn utf8(text: str) => _utf8(text)

# The text in `u8[n]`. What is not UTF-8 becomes U+FFFD.
fn from_utf8(bytes: tensor) {
    if bytes.dtype != u8 or bytes.ndim > 1 { _needs("u8[n]", bytes, "convert it with `.to(u8).flatten()`") }
    _from_utf8(bytes)
}

# `{encode(text), decode(ids)}` from a `tokenizer.json`. Ids are `i64[n]`, never padded or cut; special tokens are kept.
fn tokenizer(path: str) {
    let opened = _open_tokenizer(path)
    fn encode(text: str) => _encode(opened, text)
    fn decode(ids) {
        ids = if _is_tensor(ids) { ids } else { @cpu { _tensor(ids, if ids == [] { i64 } else { none }) } }
        if _is_float(ids.dtype) or ids.dtype == bool { _needs("integer ids", ids) }
        _decode(opened, ids)
    }
    {encode, decode}
}
