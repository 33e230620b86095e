# Attention works in blocks, but drops the same weights as one call of `dropout` on all of them does.
fn written_out(q, k, v, visible) {
    dropout(softmax(where(visible, q @ k.mT * 0.5, -inf), -1), 0.3) @ v
}

fn check(queries, keys, causal, mask) {
    let inputs = [randn(2, 3, queries, 4), randn(2, 1, keys, 4), randn(2, 1, keys, 5)]
    let everything = ones(queries, keys, dtype=bool)
    let visible = if causal { tril(everything) } else if mask == none { everything } else { mask }
    fn results(attend) {
        seed(5)
        let value, slopes = value_and_grad(fn(x) => attend(x[0], x[1], x[2]).square().mean())(inputs)
        [value, slopes, rand(2)]
    }
    let found = results(fn(q, k, v) => scaled_dot_product_attention(q, k, v, mask, 0.3, causal))
    assert_close(found, results(fn(q, k, v) => written_out(q, k, v, visible)), rtol=1e-3, atol=1e-6)
    print(queries, keys)
}

check(130, 67, true, none)
check(128, 21, false, arange(21) % 3 != 1)
check(7, 9, false, none)
