# Matrix products and attention.

fn matmul(input: tensor, other: tensor) => input @ other
fn mm(input: tensor[_, _], mat2: tensor[_, _]) => input @ mat2
fn bmm(input: tensor[batch, _, _], mat2: tensor[batch, _, _]) => input @ mat2
fn dot(input: tensor[_], tensor: tensor[_]) => input @ tensor
fn outer(input: tensor[_], vec2: tensor[_]) => input[:, none] * vec2

fn trace(input: tensor[_, _]) => sum(diagonal(input))

fn cross(input: tensor, other: tensor, dim: int = none) => @on([input, other]) {
    _check_one_dtype(input, other)
    if input.ndim != other.ndim { _needs(f"tensors that both have {input.ndim} dimensions", other) }
    let axis =
        _dimension(_or(dim, ([axis for axis in _axes(input) if _is(input.shape[axis], 3)] + [-1])[0]), input.ndim)
    _require(
        [input.shape[axis], other.shape[axis]] == [3, 3],
        "needs vectors of 3, but got the shapes {} and {}",
        [input.shape, other.shape],
    )
    let a, b = [[narrow(_upcast(x), axis, at, 1) for at in [0, 1, 2, 0, 1]] for x in [input, other]]
    _cast(cat([a[at + 1] * b[at + 2] - a[at + 2] * b[at + 1] for at in range(3)], axis), input.dtype)
}

fn kron(input: tensor, other: tensor) => @on([input, other]) {
    let a, b = [[1] * (maximum(input.ndim, other.ndim) - x.ndim) + x.shape for x in [input, other]]
    let blocks = _reshape(input, _chain([[size, 1] for size in a])) * _reshape(other, _chain([[1, size] for size in b]))
    _reshape(blocks, [outer * inner for outer, inner in zip(a, b)])
}

fn tensordot(a: tensor, b: tensor, dims=2) => @on([a, b]) {
    if _kind(dims) == "int" {
        _require((0 <= dims) & (dims <= minimum(a.ndim, b.ndim)), "cannot contract {} dimensions", [dims])
    }
    let of_a, of_b = if _kind(dims) == "int" {
        [list(range(-dims, 0)), list(range(dims))]
    } else {
        [_listed(side) for side in dims]
    }
    if len(of_a) != len(of_b) { _fail(f"needs as many dimensions of each, but got {len(of_a)} and {len(of_b)}", none) }
    let count, left, right =
        len(of_a), movedim(a, of_a, list(range(-len(of_a), 0))), movedim(b, of_b, list(range(len(of_b))))
    let rows, columns = left.shape[:a.ndim - count], right.shape[count:]
    # A contracted size of 1 broadcasts.
    let depth = (zeros(left.shape[a.ndim - count:]) + zeros(right.shape[:count])).shape
    let product = _reshape(_expand(left, rows + depth), [_product(rows), _product(depth)]) @
        _reshape(_expand(right, depth + columns), [_product(depth), _product(columns)])
    _reshape(product, rows + columns)
}

fn cosine_similarity(x1: tensor, x2: tensor, dim: int = 1, eps: float = 1e-8) => _on_both(x1, x2, fn(a, b) {
    fn unit(x) {
        let length = _norm(x, 2, dim, true)
        x / _differentiate_as(maximum(length, eps), fn() => length)
    }
    sum(unit(a) * unit(b), dim)
})

# The weight may be [quantized](language.md#quantized-weights).
fn linear(input: tensor[..., _], weight, bias: tensor = none) {
    if _kind(weight) == "record" { _quantized_linear(input, weight, bias) } else { _linear(input, weight, bias) }
}

fn _linear(input: tensor[..., width], weight: tensor, bias) => @on([input, weight, bias]) {
    if weight.ndim not in [1, 2] { _needs("a matrix or a vector as its weight", weight) }
    let shapes = [weight.shape, input.shape]
    _require(weight.shape[-1] == width, "cannot apply a weight of shape {} to an input of shape {}", shapes)
    if bias == none { return input @ weight.T }
    _check_one_dtype(input, weight)
    if bias.dtype != input.dtype { _needs(f"a bias of dtype {input.dtype}", bias) }
    let product = _upcast(input) @ _upcast(weight).T
    _cast(product + _expand(_upcast(bias), product.shape), input.dtype)
}

fn cdist(
    x1: tensor[..., rows, width],
    x2: tensor[..., columns, width],
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) => @on([x1, x2]) {
    let modes = ["use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"]
    let mode = _choice(compute_mode, "compute_mode", modes)
    _check_one_dtype(x1, x2)
    _require(p >= 0, "needs a `p` that is not negative, but got {}", [p])
    _on_floats(x1, fn(a) {
        let b = _upcast(x2)
        if p == 2 and (mode == modes[1] or (mode == modes[0] and (rows > 25 or columns > 25))) {
            return _safe_sqrt(maximum(sum(a * a, -1, true) + sum(b * b, -1)[..., none, :] - 2 * (a @ b.mT), 0))
        }
        let differences = a[..., none, :] - b[..., none, :, :]
        let distances = _norm(differences, if p == inf and width == 0 { 1.0 } else { p }, -1, false)
        if p != inf { return distances }
        # Unlike in a norm, each of the largest differences gets the whole gradient.
        let gaps = abs(differences)
        _differentiate_as(distances, fn() => sum(where(gaps == distances[..., none], gaps, 0), -1))
    })
}

# `causal` aligns the last query with the last key, as a cache needs; `k` and `v` may have fewer heads than `q`.
fn attention(
    q: tensor[..., queries, _],
    k: tensor[..., keys, _],
    v: tensor[..., _, _],
    mask: tensor = none,
    causal: bool = false,
    scale: float = none,
) => _attend(_fused_attention, q, k, v, mask, _causal_diagonal(causal, keys - queries, keys), scale, true)

fn scaled_dot_product_attention(
    query: tensor[..., _, _],
    key: tensor[..., keys, _],
    value: tensor[..., _, _],
    attn_mask: tensor = none,
    dropout_p: float = 0.0,
    is_causal: bool = false,
    *,
    scale: float = none,
    enable_gqa: bool = false,
) {
    let attended = fn(q, k, v, mask, diagonal, scale) {
        if dropout_p == 0 { return _fused_attention(q, k, v, mask, diagonal, scale) }
        _attention_with_dropout(q, k, v, mask, diagonal, scale, dropout_p)
    }
    let shares = _constant(enable_gqa, "`enable_gqa`")
    _attend(attended, query, key, value, attn_mask, _causal_diagonal(is_causal, 0, keys), scale, shares)
}

# Query `i` sees the keys up to `i + diagonal`, so a diagonal past the last key hides nothing.
fn _causal_diagonal(causal, diagonal, keys) {
    if _is(causal, false) { none } else if causal { diagonal } else { keys }
}

# Fused attention. As in flash attention, the backward pass recomputes the scores: in the primitive's own gradients if they
# apply, and otherwise for a block of queries at a time.
fn _fused_attention(q, k, v, mask, diagonal, scale) {
    let in_blocks =
        fn(q, k, v, shape) => _attention_in_blocks(q, k, v, mask, diagonal, scale, shape, fn(weights, _) => weights)
    if _has_fused_gradients(q, k, v) { return _attention_both_ways(q, k, v, mask, diagonal, scale, none, in_blocks) }
    let result = _attention(q, k, v, mask, diagonal, scale, none)
    _differentiate_as(result, fn() => _cast(in_blocks(q, k, v, result.shape), result.dtype))
}

# The primitive's gradients repeat work, and pay only on tensor cores, which take halves of these widths. They have no
# derivatives of their own. And they give a shared key a gradient for each of its sharers, which is fair for heads but not
# for a whole batch. `-q` is where attention runs, which need not be where `q` is.
fn _has_fused_gradients(q, k, v) {
    if q.dtype not in [f16, bf16] or _grad_depth() > 1 or (-q).device == cpu { return false }
    let batch = if q.ndim > 3 { -3 } else { -2 }
    let is_narrow = _is(q.shape[-1] <= 128, true) and _is(v.shape[-1] <= 128, true)
    is_narrow and q.ndim == k.ndim and _is(q.shape[:batch] == k.shape[:batch], true) and
        _is(k.shape[:-2] == v.shape[:-2], true)
}

# Only a float mask's gradient goes through `in_blocks`, and only if it is asked for.
fn _attention_both_ways(q, k, v, mask, diagonal, scale, dropout, in_blocks) {
    if mask == none or mask.dtype == bool { return _attention(q, k, v, mask, diagonal, scale, dropout) }
    let result = _attention(q, k, v, detach(mask), diagonal, scale, dropout)
    _differentiate_as(
        result, fn() => result + _cast(in_blocks(detach(q), detach(k), detach(v), result.shape), result.dtype)
    )
}

# Each weight takes the random word that it would if `dropout` were called on all the weights at once.
fn _attention_with_dropout(q, k, v, mask, diagonal, scale, p) {
    for other in [k, v] {
        _check_one_dtype(q, other)
    }
    _check_probability(p)
    # Only the shapes of these two are used, so they are never computed.
    let all_weights = _attention_weights(q, k, mask, diagonal, scale)
    let shape = (all_weights @ _upcast(v)).shape
    let positions = _positions(all_weights.shape, 1)[0]
    let key, call = _advance_rng()
    let dropped = fn(weights, part) => _dropped(weights, _fraction([_random_word(part(positions), key, call)], f32), p)
    let in_blocks = fn(q, k, v, shape) => _attention_in_blocks(q, k, v, mask, diagonal, scale, shape, dropped)
    if _has_fused_gradients(q, k, v) and _mapped_row() == none {
        return _attention_both_ways(q, k, v, mask, diagonal, scale, [p, key, call], in_blocks)
    }
    _on_floats(v, fn(v) {
        if not _hides_keys(mask, diagonal) { return in_blocks(q, k, v, shape) }
        in_blocks(q, k, _finite_part(v), shape) + _non_finite_values(all_weights.shape, v, mask, diagonal)
    })
}

# Attention in full precision, with a result of this shape, for a block of queries at a time. `adjusted` takes a block's
# weights, and a function that cuts the same block from any tensor of the shape of all the weights.
fn _attention_in_blocks(
    q: tensor[..., queries, _], k: tensor[..., keys, _], v, mask, diagonal, scale, shape, adjusted
) {
    let q, k, v, block = _upcast(q), _upcast(k), _upcast(v), 64
    if _is(queries <= block, true) { return adjusted(_attention_weights(q, k, mask, diagonal, scale), fn(x) => x) @ v }
    let blocks = zeros(shape, dtype=q.dtype)
    for start in range(0, queries, block) {
        let count = if _is(queries % block, 0) { block } else { minimum(block, queries - start) }
        let shifted = if diagonal == none { none } else { diagonal + start }
        let seen = if diagonal == none { keys } else { clamp(shifted + count, 0, keys) }
        let part = fn(x) => _part(_part(x, -2, queries, start, count), -1, keys, 0, seen)
        let visible, seen_k, seen_v = part(mask), _part(k, -2, keys, 0, seen), _part(v, -2, keys, 0, seen)
        let weights = _attention_weights(_part(q, -2, queries, start, count), seen_k, visible, shifted, scale)
        blocks[..., start:start + count, :] = adjusted(weights, part) @ seen_v
    }
    blocks
}

# Narrows `x` to `count` elements from `start` along `dim`. It is unchanged if it is `none` or broadcasts along `dim`.
fn _part(x, dim, size, start, count) {
    if x == none or x.ndim < -dim or (_is(x.shape[dim], 1) and not _is(size, 1)) { return x }
    let axis, shape = x.ndim + dim, x.shape
    shape[axis] = size
    _along(_expand(x, shape), axis, count, [start, [axis, 1]])
}

fn _hides_keys(mask, diagonal) => diagonal != none or (mask != none and mask.dtype == bool)
fn _finite_part(x) => where(isfinite(x), x, 0)

# As in the attention primitive, a query that sees no key has weights of zero. A hidden key may hold NaN or infinity,
# which must not meet a zero in a product, so the gradients leave it out too.
fn _attention_weights(q, k, mask, diagonal, scale) {
    let q, k = _upcast(q), _upcast(k)
    let products = q @ k.mT
    if _hides_keys(mask, diagonal) { products = _differentiate_as(products, fn() => q @ _finite_part(k).mT) }
    let scores = products * scale
    if mask != none and mask.dtype != bool { scores = scores + mask }
    fn hidden_as(filler, x) {
        if mask != none and mask.dtype == bool { x = where(mask, x, filler) }
        if diagonal == none { x } else { where(tril(ones(x.shape[-2:], dtype=bool), diagonal), x, filler) }
    }
    let scores = hidden_as(-inf, scores)
    let largest = detach(_reduce("max", scores, -1, true))
    let powers = exp(scores - where(largest == -inf, 0, largest))
    hidden_as(0, powers / where(largest == -inf, 1, _reduce("sum", powers, -1, true)))
}

# Zeros, except that a NaN or infinity in `v` reaches the queries that see its key. An attention with equal scores, and
# with weights of this shape, carries them there.
fn _non_finite_values(shape, v, mask, diagonal) {
    let q, k = zeros(shape[:-1] + [1], dtype=v.dtype), zeros(shape[-1], 1, dtype=v.dtype)
    let visible = if mask != none and mask.dtype == bool { mask } else { none }
    _attention(q, k, where(isfinite(v), 0, detach(v)), visible, diagonal, 1.0, none)
}

# `attended` takes the arguments of the attention primitive.
fn _attend(attended, q, k, v, mask, diagonal, scale, may_share) => @on([q, k, v, mask]) {
    _check_float(q)
    if mask != none and mask.dtype not in [bool, f32, q.dtype] { _needs(f"a bool or {q.dtype} mask", mask) }
    let scale = if scale == none { rsqrt(maximum(q.shape[-1], 1)) } else { scale }
    if not (_shares_heads(q, k) or _shares_heads(q, v)) { return attended(q, k, v, mask, diagonal, scale) }

    # For grouped-query attention, the heads that share a key head get a new dimension, along which the keys broadcast.
    let heads, groups = q.shape[-3], (if _shares_heads(q, k) { k } else { v }).shape[-3]
    if not may_share { _fail(f"got {heads} query heads but {groups} key heads", "pass `enable_gqa=true`") }
    if heads % groups != 0 { _fail(f"cannot share {groups} key heads evenly among {heads} query heads", none) }
    let grouped = fn(x) => _reshape(x, x.shape[:-3] + [groups, heads // groups] + x.shape[-2:])
    fn spread(x) {
        if x == none or x.ndim < 3 { x } else if _is(x.shape[-3], heads) { grouped(x) } else { unsqueeze(x, -3) }
    }
    flatten(attended(grouped(q), spread(k), spread(v), spread(mask), diagonal, scale), -4, -3)
}

# Whether `other` has fewer heads than `q`, but more than the one that would simply broadcast.
fn _shares_heads(q, other) {
    q.ndim > 2 and other.ndim > 2 and _is((1 < other.shape[-3]) & (other.shape[-3] < q.shape[-3]), true)
}
