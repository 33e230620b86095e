# Other transformations of functions.

# `f` for each row of its arguments at once, as batched kernels. `none` in `in_dims` marks what the rows share, as they do keywords.
fn vmap(f, in_dims=0, out_dims=0) {
    _check_function(f)
    fn(arguments: rest, named: keywords) {
        let dims = _spread_over(in_dims, arguments)
        fn rows_first(leaf, dim) {
            if dim == none or leaf == none { return none }
            if not (_is_tensor(leaf) or _is_complex(leaf)) or leaf.ndim == 0 {
                _needs(
                    "tensors with a dimension to map over",
                    leaf,
                    "mark an argument that the rows share with `none` in `in_dims`",
                )
            }
            movedim(leaf, dim, 0)
        }
        let of_row = fn(row) => _call(f, tree_map(fn(leaf, part) => _or(part, leaf), arguments, row), named)
        let results = _map_rows(of_row, tree_map(rows_first, arguments, dims))
        tree_map(
            fn(leaf, dim) => if leaf == none { none } else { movedim(leaf, 0, dim) },
            results,
            _spread_over(out_dims, results),
        )
    }
}

# `f` in mixed precision: products, convolutions and attention round to `dtype`, and softmax, norms, losses and sums take f32.
fn autocast(f, dtype: dtype = bf16) {
    _check_function(f)
    if not _is_half(dtype) { _needs("`bf16` or `f16`", dtype) }
    fn(arguments: rest, named: keywords) => _autocasting(fn() => _call(f, arguments, named), dtype)
}
