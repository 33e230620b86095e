# Operands that are larger than the GPU: on the right, in halves, as a batch, and read twice by other work than products.
# flags: --gpu-memory 512K
# report: gpu_peak <= 512 * KiB
@cpu let w = (arange(500.0 * 400) % 1013).reshape(500, 400).sin()
@cpu let halves = cat([w, w]).half()
@cpu let stack = w.reshape(20, 100, 100)
@cuda let h = arange(1000.0).reshape(2, 500).cos()
@cuda for step in range(2) {
    let a = h @ w
    let b = a @ halves.float().T
    let c = stack @ cat([b, b]).reshape(20, 100, 2)
    h = (h + c.reshape(-1)[:1000].reshape(2, 500) / 1e4).tanh() + (w - a[0]).abs().mean(1) / 100
}
print(h.norm())
