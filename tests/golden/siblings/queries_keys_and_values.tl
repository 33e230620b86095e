# The first three products share a launch. The fourth needs the first, and the last has too many rows.
@cuda let w = load("weights.npz", like={x: zeros(1, 64), q: zeros(64, 64), k: zeros(48, 64), v: zeros(40, 64)})
let cache = zeros(4, 40, device=cuda)
let q = linear(w.x, w.q).softmax(1)
let k = linear(w.x, w.k)
cache[2:3] = linear(w.x, w.v)
save("out.npz", {k, cache, again: linear(q, w.q), square: w.q @ w.q})
