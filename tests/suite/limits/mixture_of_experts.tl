# Trains a transformer whose every layer has a mixture of experts. At 48 layers, it has 18,722 tensors of parameters.
import optim

let layers, experts, steps = arg("layers", 48), arg("experts", 128), arg("steps", 2)
let vocabulary, width, hidden, heads, chosen = 32, 16, 8, 2, 2

fn matrix(rows, columns) => randn(rows, columns) * columns ** -0.5
fn new_expert() => {gate: matrix(hidden, width), up: matrix(hidden, width), down: matrix(width, hidden)}
fn new_layer() => {
    attention_norm: ones(width),
    qkv: matrix(3 * width, width),
    out: matrix(width, width),
    mixture_norm: ones(width),
    router: matrix(experts, width),
    router_bias: zeros(experts),
    experts: [new_expert() for _ in range(experts)],
}

fn norm(x, weight) => x * rsqrt(square(x).mean(-1, keepdim=true) + 1e-6) * weight

fn attend(layer, x) {
    let q, k, v = linear(x, layer.qkv).reshape(-1, 3, heads, width // heads).permute(1, 2, 0, 3)
    linear(scaled_dot_product_attention(q, k, v, is_causal=true).transpose(0, 1).reshape(-1, width), layer.out)
}

# Each expert sees only the tokens that the router sends to it.
fn mix(layer, x) {
    let weights, picks = topk(softmax(linear(x, layer.router, layer.router_bias), -1), chosen)
    let y = zeros_like(x)
    for number, expert in enumerate(layer.experts) {
        let is_picked = picks == number
        let tokens = arange(len(x))[is_picked.any(-1)]
        let rows = x[tokens]
        let out = linear(silu(linear(rows, expert.gate)) * linear(rows, expert.up), expert.down)
        y = index_add(y, 0, tokens, out * (weights * is_picked).sum(-1, keepdim=true)[tokens])
    }
    y
}

fn loss(model, ids) {
    let x = embedding(ids[:-1], model.embedding)
    for layer in model.layers {
        x += attend(layer, norm(x, layer.attention_norm))
        x += mix(layer, norm(x, layer.mixture_norm))
    }
    cross_entropy(linear(x, model.head), ids[1:])
}

let model = {
    embedding: matrix(vocabulary, width),
    layers: [new_layer() for _ in range(layers)],
    head: matrix(vocabulary, width),
}
let ids = randint(0, vocabulary, [17])
let opt = optim.adamw(lr=1e-2)
let state = opt.init(model)
for step in range(steps) {
    let value, grads = value_and_grad(loss)(model, ids)
    model, state = opt.step(model, optim.clip_grad_norm(grads, 1.0), state)
    print(step, value)
}
