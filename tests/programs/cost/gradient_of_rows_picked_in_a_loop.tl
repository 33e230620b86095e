# The backward loop adds to the gradients of a table and of a stack on the CPU, since neither fits the GPU.
# flags: --gpu-memory 512K
# report: gpu_peak <= 512 * KiB and down_bytes <= 1100 * KiB
@cpu let table = (arange(2 ** 18) % 251).reshape(-1, 128) / 251
@cpu let w = (arange(16.0 * 128 * 128) % 1013).reshape(16, 128, 128).sin() / 8
@cuda fn loss(p, ids) {
    let h = zeros(2, 128)
    for t in range(16) { h = tanh(h @ p.w[t] + embedding(ids[t], p.table)) }
    h.sum()
}
@cuda let ids = arange(32).reshape(16, 2) * 50
let g = grad(loss)({table, w}, ids)
print(g.table.norm(), g.w.norm())
