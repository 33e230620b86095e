# A small Llama, with rotary embeddings, grouped keys and a cache grown by `cat`.
fn wave(shape, k) => sin(arange(numel(zeros(shape))) * k).reshape(shape) * 0.3
let dim, heads, kv_heads, vocab = 32, 4, 2, 50
let hd = dim // heads
@cuda let w = {embed: wave([vocab, dim], 0.37), norm: ones(dim), layers: [{
    wq: wave([dim, dim], 0.1 + i), wk: wave([kv_heads * hd, dim], 0.2 + i), wv: wave([kv_heads * hd, dim], 0.3 + i), wo: wave([dim, dim], 0.4 + i),
    gate: wave([64, dim], 0.5 + i), up: wave([64, dim], 0.6 + i), down: wave([dim, 64], 0.7 + i), n1: ones(dim), n2: ones(dim)} for i in range(2)]}
fn rotate_half(x) {
    let a, b = x.chunk(2, dim=-1)
    cat([-b, a], dim=-1)
}
fn rope(x: f32[b, h, n, d], start) {
    let inv = 1.0 / (10000 ** (arange(0, d, 2).float() / d))
    let angles = outer(arange(start, start + n).float(), inv)
    let emb = cat([angles, angles], -1)
    x * emb.cos() + rotate_half(x) * emb.sin()
}
fn layer(p, x: f32[b, n, _], cache) {
    let h = rms_norm(x, [dim], p.n1, eps=1e-6)
    let start = cache.k.shape[2]
    let q = rope(linear(h, p.wq).view(b, n, heads, hd).transpose(1, 2), start)
    let k = rope(linear(h, p.wk).view(b, n, kv_heads, hd).transpose(1, 2), start)
    let v = linear(h, p.wv).view(b, n, kv_heads, hd).transpose(1, 2)
    cache = {k: cat([cache.k, k], 2), v: cat([cache.v, v], 2)}
    let a = attention(q, cache.k.repeat_interleave(2, dim=1), cache.v.repeat_interleave(2, dim=1), causal=true)
    let a2 = attention(q, cache.k, cache.v, causal=true)
    x = x + linear(((a + a2) / 2).transpose(1, 2).contiguous().view(b, n, -1), p.wo)
    h = rms_norm(x, [dim], p.n2, eps=1e-6)
    x + linear(silu(linear(h, p.gate)) * linear(h, p.up), p.down), cache
}
let caches = [{k: zeros(1, kv_heads, 0, hd), v: zeros(1, kv_heads, 0, hd)} for _ in w.layers]
let ids = tensor([[1, 5, 9, 2]])
let all_ids = ids
@cuda for step in range(8) {
    let x = embedding(ids, w.embed)
    for i in range(len(w.layers)) { x, caches[i] = layer(w.layers[i], x, caches[i]) }
    let logits = rms_norm(x[:, -1], [dim], w.norm, eps=1e-6) @ w.embed.T
    logits[0, all_ids[0]] -= 5.0
    let top, idx = logits.topk(3)
    ids = idx[:, :1]
    all_ids = cat([all_ids, ids], 1)
    if ids.item() == 0 { break }
    print(step, softmax(top, -1))
}
print(all_ids, caches[0].k.shape)
