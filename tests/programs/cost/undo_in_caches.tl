# report: peak <= 8 * MiB and clone_bytes <= 3 * MiB
# Caches that are read by prefix are not kept for each step: in a record, stacked, unrolled, or without a gradient.
fn step(cache, t, h) {
    cache.k[:, t] = h.reshape(2, 64)
    cache.v[:, t] = h.reshape(2, 64).sin()
    let weights = softmax(cache.k[:, :t + 1] @ h.reshape(2, 64, 1), 1)
    cache, (weights.mT @ cache.v[:, :t + 1]).flatten()
}
fn records(x) {
    let caches, s = [{k: zeros(2, 150, 64), v: zeros(2, 150, 64)} for _ in [0, 1]], 0
    for t in range(150) {
        let h = x[t]
        for layer in [0, 1] {
            let cache, next = step(caches[layer], t, h)
            caches[layer] = cache
            h = next
        }
        s += h.square().mean()
    }
    s
}
fn stacked(x) {
    let k, s = zeros(3, 150, 128), 0
    for t in range(150) {
        let h = x[t]
        for layer in range(3) { k[layer, t] = h; h = (k[layer][:t + 1] * h).mean(0).cos() }
        s += h.mean()
    }
    s
}
fn unrolled(x) {
    let k, s = zeros(600, 128), 0
    for t in list(range(24)) { k[500 + t] = x[t].tanh(); s += (k[:501 + t] @ x[t]).mean() }
    s
}
fn constant(x) {
    let k, s = zeros(150, 128), 0
    for t in range(150) {
        if t % 2 == 0 { k[t] = t / 100 }
        s += (k[:t + 1] @ x[t]).sin().mean()
    }
    s
}
let x = sin(arange(150 * 128).float()).reshape(150, 128) * 0.3
for f in [records, stacked, unrolled, constant] { print(grad(f)(x).abs().sum()) }
