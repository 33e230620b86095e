# Choosing elements by index.

fn embedding(input: tensor, weight: tensor[count, width], padding_idx: int = none) => @on([input, weight]) {
    if input.dtype not in [i64, i32] { _needs("i64 or i32 indices", input, "convert them with `.long()`") }
    let ids = input[..., none]
    let rows = _gather(weight, [ids, input.ndim], input.shape + [width])
    if padding_idx == none { return rows }
    _require((-count <= padding_idx) & (padding_idx < count), "has no row {} among {}", [padding_idx, count])
    where(ids == padding_idx % count, detach(rows), rows)
}
