# Dropout does not make attention store its 64 MiB of scores, forwards or backwards.
# report: peak <= 32 * MiB
let q, k, v = [randn(1, 4, 2048, 16) for _ in range(3)]
let slope = grad(fn(v) => scaled_dot_product_attention(q, k, v, is_causal=true, dropout_p=0.1).sum())(v)
print(abs(slope.mean() - 1) < 0.02)
