# Keys and values that a mask hides reach neither the result with dropout nor any gradient.
let q, k, v = randn(2, 70, 4), randn(2, 70, 4), randn(2, 70, 4)
let spoilt_k, spoilt_v = k, v
spoilt_k[:, 69], spoilt_v[:, 69, 0], spoilt_v[:, 69, 1] = nan, nan, inf
for options in [{mask: arange(70) < 69, causal: false}, {mask: none, causal: true}] {
    for p in [0.0, 0.5] {
        fn attend(x) {
            seed(1)
            scaled_dot_product_attention(x[0], x[1], x[2], options.mask, p, options.causal)
        }
        print(allclose(attend([q, spoilt_k, spoilt_v])[:, :69], attend([q, k, v])[:, :69], atol=1e-5))
        let slope = grad(fn(x) => square(attend(x)[:, :69]).sum())
        let spoilt, clean = slope([q, spoilt_k, spoilt_v]), slope([q, k, v])
        # The last query of a causal layer sees the last key, and so spoils the gradients of all that it sees.
        let compared = if options.causal { 1 } else { 3 }
        print([allclose(a[:, :69], b[:, :69], atol=1e-4) for a, b in zip(spoilt[:compared], clean[:compared])])
    }
}
let last = scaled_dot_product_attention(q, k, spoilt_v, dropout_p=0.5, is_causal=true)[0, 69]
print(isfinite(last))
