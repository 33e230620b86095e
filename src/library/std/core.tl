# Output, sequences and trees; and the helpers that the other files share.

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
    for number in numbers {
        product *= number
    }
    product
}

fn _every(conditions) {
    let holds = true
    for condition in conditions {
        holds = holds & condition
    }
    holds
}

fn _chain(lists) {
    let items = []
    for part in lists {
        items += part
    }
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

# Floats get 6 significant digits, and a tensor of over 1,000 elements is shortened. `file` may be `stderr`.
fn print(values: rest, sep: str = " ", end: str = "\n", file=stdout) => _print(values, sep, end, file)
# Stops the program unless the condition holds.
fn assert(condition, message=none) => _assert(condition, message)
# Also takes lists and records, on any devices. A failure names the worst element.
fn assert_close(a, b, rtol=1e-4, atol=1e-5) => _assert_close(a, b, rtol, atol)
# The constant given as `name=value` on the command line, of its default's type.
fn arg(name: str, default) => _arg(name, default)

# Ends the program. Where it is sure to get here, what follows is not compiled.
fn exit(status: int = 0) {
    _require((0 <= status) & (status <= 255), "needs a status from 0 to 255, but got {}", [status])
    _exit(status)
}

# Seconds on a clock that never goes back, once the work before it is done, on GPUs too.
fn now() => _now()

# The median seconds of `f()` after one warm-up, GPU work included. `f` must return its work, which each call redoes.
fn timeit(f, repeat: int = 10) {
    _require(repeat > 0, "needs at least one repeat, but got {}", [repeat])
    _timed(f, repeat)
}

fn str(value) => f"{value}"

# A number, also from a string or from a tensor with one element. `x.int()` is a cast.
fn int(value) {
    let kind = _kind(value)
    if kind == "int" { return value }
    if kind == "str" { _text("parse_int", [value]) } else { _unary("trunc", _one_number(value)) }
}

# A number, also from a string or from a tensor with one element. `x.float()` is a cast.
fn float(value) => if _kind(value) == "str" {
    _text("parse_float", [value])
} else {
    _unary("float", _one_number(value))
}
fn _one_number(value) => if _is_tensor(value) { _item(value) } else { _number(value) }

fn len(sequence) => _len(sequence)
# The items of a sequence of constant length, a string's characters, or all the lines of `lines("-")`.
fn list(sequence=[]) => _list(sequence)
fn enumerate(iterable, start: int = 0) => _enumerate(iterable, start)
fn zip(sequences: rest) => _zip(sequences)

fn range(start: int, stop: int = none, step: int = 1) {
    if stop == none and not _is(step, 1) { _needs("an int to stop at", stop) }
    if stop == none { _range(0, start, step) } else { _range(start, stop, step) }
}

# Cuts a tensor, a list of strings, or a list or record of those, along the first dimension.
# Each loop over it starts and shuffles anew. It also takes `lines("-")`.
fn batches(data, size: int, shuffle: bool = false, drop_last: bool = false) {
    _require(size > 0, "needs a size of at least 1, but got {}", [size])
    _batches(data, size, shuffle, _constant(drop_last, "`drop_last`"), _batch_order)
}

fn _batch_order(rows, shuffle) => if shuffle { randperm(rows) } else { arange(rows) }

# The same items. A loop over them shows a bar if standard error is a terminal.
fn progress(sequence) => _progress(sequence)

# A record's keys, as a list of strings in their written order.
fn keys(record) => _keys(record)
# `record[key]`, or `default` if there is no such key. The key is a constant.
fn get(record, key, default=none) {
    if _kind(record) != "record" { _needs("a record", record) }
    if key in record { record[key] } else { default }
}
# A record's fields, as a list.
fn values(record) => [record[key] for key in _keys(record)]
# Everything in nested lists and records that is neither, as one list.
fn leaves(tree) => _leaves(tree)
# The same lists and records with `f` of each leaf. Further trees of that structure give `f` further arguments.
fn tree_map(f, tree, others: rest) => _tree_map(f, tree, others)
# The same lists and records, with each leaf's dotted key as a string.
fn tree_paths(tree) => _paths(tree, [])

fn _paths(tree, keys_above) {
    if _kind(tree) == "list" { return [_paths(item, keys_above + [str(place)]) for place, item in enumerate(tree)] }
    if _kind(tree) != "record" { return ".".join(keys_above) }
    for key in keys(tree) {
        tree[key] = _paths(tree[key], keys_above + [key])
    }
    tree
}

# A tree like `tree`, in which each leaf of `settings` stands for all the leaves below its place.
fn _spread_over(settings, tree) =>
    tree_map(fn(setting, part) => _with_leaves(part, [setting] * len(leaves(part))), settings, tree)

# The devices of the tensors in a list or record, each once.
fn devices(tree) => _devices(tree)

fn _check_wide_float(x) {
    if x.dtype not in [f32, f64] { _needs("an f32 or f64 tensor", x, "convert it with `.float()`") }
}

# A list of the value, which is empty for `none`.
fn _given(value) => if value == none { [] } else { [value] }

fn _ceil_div(dividend, divisor) => (dividend + divisor - 1) // divisor
