# One table is picked from, multiplied by as its transpose, and summed over by the backward pass. The last slice is short.
# flags: --gpu-memory 1M
# report: gpu_peak <= 1 * MiB and 10 * prefetched_bytes >= 7 * up_bytes
@cpu let table = (arange(6001.0 * 64) % 1013).reshape(-1, 64).sin()
@cuda let w = eye(64) * 0.1
@cuda fn loss(w, ids) => cross_entropy(embedding(ids, table) @ w @ table.T, ids + 1)
@cuda for step in range(2) { w -= 0.1 * grad(loss)(w, arange(4) * 1500 + step) }
print(w.norm())
