# Reductions over all the rows of a tensor that is larger than the GPU, and along them.
# flags: --gpu-memory 256K
# report: gpu_peak <= 256 * KiB
@cpu let counts = (arange(2001 * 64) % 251 - 300).reshape(-1, 64)
@cpu let x = counts / 251
@cuda let w = ones(64)
@cuda for step in range(2) { w = w * 0.5 + x.mean(0) + (x * w).sum() / 1e6 + x.amax() + x.amin(1).mean() }
@cuda let found = [counts.amax(), (counts < 0).all(), (counts == 0).any(), x.T.argmax(0).sum()]
print(w.sum(), found)
