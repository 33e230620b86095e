# Decoding with a model of Llama's shape in bf16. llama.py writes the configuration, and has the same formula for the
# weights, which are too large for a file.
let c = load("config.json")
let width, kv_width = c.heads * c.head_width, c.kv_heads * c.head_width

# The seeds are a tensor, so that the layers share their kernels.
@cuda let seeds = arange(c.layers + 1) * 16

@cuda fn made_up(seed, rows, columns, scale) {
    let i = arange(rows * columns) + seed * 7919
    ((i * i % 1000003 % 255 - 127).float() * (scale / 73.6)).bfloat16().reshape(rows, columns)
}
fn matrix(seed, rows, columns) => made_up(seed, rows, columns, columns ** -0.5)
fn gain(seed) => 1 + made_up(seed, 1, width, 0.1)[0]
fn history(seed) {
    made_up(seed, c.kv_heads * (c.context + c.tokens), c.head_width, 1).reshape(c.kv_heads, -1, c.head_width)
}

fn made_up_layer(seed) => {
    q: matrix(seed, width, width),
    k: matrix(seed + 1, kv_width, width),
    v: matrix(seed + 2, kv_width, width),
    out: matrix(seed + 3, width, width),
    gate: matrix(seed + 4, c.hidden, width),
    up: matrix(seed + 5, c.hidden, width),
    down: matrix(seed + 6, width, c.hidden),
    attention_gain: gain(seed + 7),
    mlp_gain: gain(seed + 8),
}
let layers = [made_up_layer(seeds[i]) for i in range(c.layers)]
let first_caches = [{k: history(seeds[i] + 9), v: history(seeds[i] + 10)} for i in range(c.layers)]
let words, head = made_up(seeds[-1], c.vocabulary, width, 1), matrix(seeds[-1] + 1, c.vocabulary, width)
let last_gain = gain(seeds[-1] + 2)
@cuda let inputs = load("inputs.safetensors")

fn norm(x, gain) => rms_norm(x, [width], gain, c.eps)

fn rotate(x, at) {
    let a, b = x.float().chunk(2, -1)
    let cos, sin = inputs.cos[at], inputs.sin[at]
    cat([a * cos - b * sin, b * cos + a * sin], -1).bfloat16()
}

fn layer(p, x, cache, at) {
    let h = norm(x, p.attention_gain)
    let q = rotate(linear(h, p.q).reshape(-1, 1, c.head_width), at)
    cache.k[:, at] = rotate(linear(h, p.k).reshape(-1, c.head_width), at)
    cache.v[:, at] = linear(h, p.v).reshape(-1, c.head_width)
    let mixed = attention(q, cache.k[:, :at + 1], cache.v[:, :at + 1])
    x += linear(mixed.reshape(1, width), p.out)
    h = norm(x, p.mlp_gain)
    h = silu(linear(h, p.gate)) * linear(h, p.up)
    x + linear(h, p.down), cache
}

@cuda fn work() {
    let caches, logits = first_caches, zeros(c.tokens, c.vocabulary, dtype=bf16)
    for t in range(c.tokens) {
        let x = words[inputs.ids[t]][none]
        for i, p in enumerate(layers) {
            x, caches[i] = layer(p, x, caches[i], c.context + t)
        }
        logits[t] = linear(norm(x, last_gain), head)[0]
    }
    logits
}
