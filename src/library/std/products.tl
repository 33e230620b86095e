# Matrix products and attention.

fn matmul(input: tensor, other: tensor) => input @ other
fn mm(input: tensor[_, _], mat2: tensor[_, _]) => input @ mat2
fn bmm(input: tensor[batch, _, _], mat2: tensor[batch, _, _]) => input @ mat2
fn dot(input: tensor[_], tensor: tensor[_]) => input @ tensor

fn linear(input: tensor[..., width], weight: tensor, bias: tensor = none) => @on([input, weight, bias]) {
    if weight.ndim not in [1, 2] { _needs("a matrix or a vector as its weight", weight) }
    let fits = weight.shape[-1] == width
    _require(fits, "cannot apply a weight of shape {} to an input of shape {}", [weight.shape, input.shape])
    let product = input @ weight.T
    if bias == none { return product }
    if bias.dtype != input.dtype { _needs(f"a bias of dtype {input.dtype}", bias) }
    product + _expand(bias, product.shape)
}

fn attention(
    q: tensor[..., queries, depth],
    k: tensor[..., keys, _],
    v: tensor[..., _, _],
    mask: tensor = none,
    causal: bool = false,
    scale: float = none,
) => @on([q, k, v, mask]) {
    _check_float(q)
    if mask != none and mask.dtype not in [bool, f32, q.dtype] { _needs(f"a bool or {q.dtype} mask", mask) }
    let scale = if scale == none { rsqrt(depth) } else { scale }
    # If `causal` is false only at run time, a diagonal past the last key hides nothing.
    let diagonal = if _is(causal, false) { none } else if causal { keys - queries } else { keys }
    if not (_shares_heads(q, k) or _shares_heads(q, v)) { return _attention(q, k, v, mask, diagonal, scale) }

    # The heads that share a key head get a dimension of their own, along which the keys are broadcast.
    let heads, groups = q.shape[-3], (if _shares_heads(q, k) { k } else { v }).shape[-3]
    if heads % groups != 0 { _fail(f"cannot share {groups} key heads evenly among {heads} query heads", none) }
    let grouped = fn(x) => _reshape(x, x.shape[:-3] + [groups, heads // groups] + x.shape[-2:])
    fn spread(x) {
        if x == none or x.ndim < 3 { x } else if _is(x.shape[-3], heads) { grouped(x) } else { unsqueeze(x, -3) }
    }
    flatten(_attention(grouped(q), spread(k), spread(v), spread(mask), diagonal, scale), -4, -3)
}

# Whether `other` has fewer heads than `q`, but more than the one that would simply broadcast.
fn _shares_heads(q, other) {
    q.ndim > 2 and other.ndim > 2 and _is((1 < other.shape[-3]) & (other.shape[-3] < q.shape[-3]), true)
}
