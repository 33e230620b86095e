fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let q, k, v = wave([2, 4, 3, 2]), wave([2, 2, 2, 2]), wave([2, 2, 2, 1])
# With more queries than keys, the first query sees nothing.
print(attention(q, k, v, causal=true)[1, 3], scaled_dot_product_attention(q, k, v, is_causal=true, enable_gqa=true)[1, 3])
print(scaled_dot_product_attention(q, k, v, wave([4, 1, 2]), scale=2.0, enable_gqa=true)[0, :, 0])
print(scaled_dot_product_attention(q[0, 0], k[0, 0], v[0, 0], tensor([[true], [false], [true]])))
print(attention(q, k[:, :1], v[:, :1], wave([2, 1, 3, 2]) > 0, true)[1, 2], attention(q, k[:, :, :0], v[:, :, :0])[0, 0])
print(scaled_dot_product_attention(q, k, v, dropout_p=1.0, enable_gqa=true).abs().sum())
print(scaled_dot_product_attention(q, k, v, dropout_p=1e-9, is_causal=true, enable_gqa=true)[1, 3])
