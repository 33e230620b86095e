# Each function is one row of the benchmarks. workloads.py has its inputs, and the same work for the peers.

fn windows(p) => linear(p.series.unfold(0, 50, 1).mT.flatten(1), p.w, p.b)

fn bias_gelu(p) => gelu(p.x * p.gain + p.b, approximate="tanh")

fn masked_softmax(p) => softmax(p.x * 0.125 + p.mask, -1)

fn residual_norm(p) => layer_norm(p.x + p.skip, p.gain.shape, p.gain, p.b)

fn adam_update(p) {
    let m = 0.9 * p.m + 0.1 * p.g
    let v = 0.999 * abs(p.v) + 0.001 * p.g * p.g
    p.w - 0.001 * m / (sqrt(v) + 1e-8), m, v
}

fn nearest_centre(p) => ((p.points[:, none] - p.centres[none]) ** 2).sum(-1).amin(1)

fn heat(p) {
    let u = p.u
    for _ in range(20) {
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    }
    u
}

fn tiny_steps(p) {
    let x, v = p.x, p.v
    for _ in range(2000) {
        v -= 0.001 * sin(x)
        x += 0.001 * v
    }
    x
}

fn square_product(p) => p.a @ p.b

fn causal_attention(p) => attention(p.q, p.k, p.v, causal=true)

fn training_step(p) {
    fn loss(w) => cross_entropy(relu(relu(p.x @ w[0] * 0.04) @ w[1] * 0.04) @ w[2] * 0.04, p.labels.argmax(1))
    let w = [p.w0, p.w1, p.w2]
    tree_map(fn(w, g) => w - 50 * g, w, grad(loss)(w))
}
