# The GPU has room for about half of the items. Evicting the least recently used one would upload all, every time.
# flags: --gpu-memory 1M
# report: gpu_peak <= 1 * MiB and up_bytes <= 9 * MiB and 10 * prefetched_bytes >= 7 * up_bytes
@cpu let w = (arange(32.0 * 128 * 128) % 1013).reshape(32, 128, 128).sin() / 8
@cuda let h = ones(4, 128)
@cuda for step in range(6) {
    for i in range(32) { h = tanh(h @ w[i]) + 0.1 }
}
print(h.norm())
