# `einsum`. A term is a tensor with a label for each dimension: a letter, or ".1" for the last under `...`, and so on.

fn einsum(equation: str, operands: sizes) => @on(operands) {
    let inputs, output = _parse_equation(_constant(equation, "the equation"))
    if len(inputs) != len(operands) {
        _fail(f"needs {len(inputs)} operands for \"{equation}\", but got {len(operands)}", none)
    }
    let terms = [_term(operand, written) for operand, written in zip(operands, inputs)]
    let sizes = _label_sizes(terms)
    let wanted = _output_labels(output, terms, keys(sizes))
    let terms = [_without_repeats(term, sizes, len(terms) > 1) for term in terms]
    for _ in operands[1:] {
        let first, second = _cheapest_pair(terms, wanted, sizes)
        let others = _without_pair(terms, first, second)
        terms = [_term_product(terms[first], terms[second], wanted + _all_labels(others), sizes)] + others
    }
    _arranged(_summed(terms[0], wanted), wanted, sizes)
}

fn _letters() => list("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
fn _occurrences(label, labels) => len([other for other in labels if other == label])
fn _index_of(label, labels) => [place for place, other in enumerate(labels) if other == label][0]
fn _distinct(labels) => [label for place, label in enumerate(labels) if label not in labels[:place]]
fn _all_labels(terms) => _chain([term.labels for term in terms])
fn _without_pair(terms, first, second) => [term for place, term in enumerate(terms) if place not in [first, second]]

# Splits an equation into the characters for each operand and those for the output, which is `none` without `->`.
fn _parse_equation(equation) {
    let characters = [character for character in list(equation) if character != " "]
    let arrow = if "-" in characters { _index_of("-", characters) } else { len(characters) }
    let inputs = [[]]
    for character in characters[:arrow] {
        if character == "," { inputs += [[]] } else { inputs[-1] += [character] }
    }
    if arrow == len(characters) { return inputs, none }
    if characters[arrow + 1:arrow + 2] != [">"] { _fail(f"needs `->` where \"{equation}\" has `-`", none) }
    inputs, characters[arrow + 2:]
}

# The labels that `written` stands for, if its `...` covers this many dimensions.
fn _labels(written, covered) {
    let dots = if "." in written { _index_of(".", written) } else { len(written) }
    let has_ellipsis = written[dots:dots + 3] == ["."] * 3
    let before, after = written[:dots], written[dots + 3 * int(has_ellipsis):]
    for character in before + after {
        if character not in _letters() {
            let help = "each operand has letters and at most one `...`, as in \"...ij,jk->...ik\""
            _fail(f"cannot read the `{character}` in its equation", help)
        }
    }
    before + [f".{place}" for place in range(covered, 0, -1) if has_ellipsis] + after
}

fn _term(operand, written) {
    if not _is_tensor(operand) { _needs("tensors", operand) }
    let labels = _labels(written, operand.ndim - len(_labels(written, 0)))
    if len(labels) != operand.ndim {
        _fail(f"has {len(labels)} letters for {_describe(operand)}", "`...` stands for any number of dimensions")
    }
    {tensor: operand, labels}
}

fn _label_sizes(terms) {
    let sizes = {}
    for term in terms {
        let shape = term.tensor.shape
        for label, size in zip(term.labels, shape) {
            if label not in sizes or _is(sizes[label], 1) { sizes[label] = size }
            let name, first = if label in _letters() { label } else { "..." }, shape[_index_of(label, term.labels)]
            _require(size == first, "needs one size for `{}` within an operand, but got the shape {}", [name, shape])
            let fits = _is(size, 1) or size == sizes[label]
            _require(fits, "got both {} and {} as the size of `{}`", [sizes[label], size, name])
        }
    }
    sizes
}

# Without `->`, the output has `...` and then the letters that occur once, in alphabetical order.
fn _output_labels(output, terms, known) {
    let once = [letter for letter in _letters() if letter in known and _occurrences(letter, _all_labels(terms)) == 1]
    let labels = _labels(_or(output, ["."] * 3 + once), len([label for label in known if label not in _letters()]))
    for label in labels {
        if label not in known { _fail(f"has `{label}` in its output, but in no operand", none) }
        if _occurrences(label, labels) > 1 { _fail(f"has `{label}` more than once in its output", none) }
    }
    labels
}

# The term's diagonal along repeated labels, and without the dimensions that broadcast.
fn _without_repeats(term, sizes, broadcasts) {
    let sized = zip(term.labels, term.tensor.shape)
    let labels = _distinct([label for label, size in sized if not (broadcasts and _is(size, 1))])
    {tensor: _arranged(term, labels, sizes), labels}
}

# The term's tensor with a dimension for each of `labels`. It must have the size 1 along any others.
fn _arranged(term, labels, sizes) {
    let coordinates = [if label in labels { [0, [_index_of(label, labels), 1]] } else { [0] } for label in term.labels]
    _window(term.tensor, [sizes[label] for label in labels], coordinates)
}

fn _summed(term, kept) {
    let dims = [axis for axis, label in enumerate(term.labels) if label not in kept]
    if dims == [] { return term }
    {tensor: sum(term.tensor, dims), labels: [label for label in term.labels if label in kept]}
}

# Greedily picks the pair of terms with the smallest product. A run-time size counts as a large one.
fn _cheapest_pair(terms, wanted, sizes) {
    let best, min_cost = [0, 1], inf
    for first, second in _chain([[[first, second] for first in range(second)] for second in range(len(terms))]) {
        let needed = wanted + _all_labels(_without_pair(terms, first, second))
        let kept = [sizes[label] for label in _distinct(terms[first].labels + terms[second].labels) if label in needed]
        let cost = _product([if _is_constant(size) { float(size) } else { 1024.0 } for size in kept])
        if cost < min_cost { best, min_cost = [first, second], cost }
    }
    best
}

fn _term_product(left, right, needed, sizes) {
    let left, right = _summed(left, needed + right.labels), _summed(right, needed + left.labels)
    let shared = [label for label in left.labels if label in right.labels]
    let batch = [label for label in shared if label in needed]
    let inner = [label for label in shared if label not in needed]
    let rows, columns = [[label for label in side.labels if label not in shared] for side in [left, right]]
    let labels = batch + rows + columns
    let shape = fn(labels) => [sizes[label] for label in labels]
    if inner == [] or (rows + columns == [] and left.tensor.dtype == right.tensor.dtype) {
        let a, b = _arranged(left, labels + inner, sizes), _arranged(right, labels + inner, sizes)
        if inner == [] { return {tensor: a * b, labels} }
        return {tensor: _cast(sum(_upcast(a) * _upcast(b), list(range(len(labels), a.ndim))), a.dtype), labels}
    }
    let matrices = fn(term, down, across) {
        let merged = shape(batch) + [_product(shape(down)), _product(shape(across))]
        _reshape(_arranged(term, batch + down + across, sizes), merged)
    }
    {tensor: _reshape(matrices(left, rows, inner) @ matrices(right, inner, columns), shape(labels)), labels}
}
