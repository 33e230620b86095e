# Each GPU computes its gradient before it waits for the other's, so the two work at the same time.
fn slope(w, x) => grad(fn(w) => (x @ w).square().sum())(w) / 32
@cuda(0) let w0, x0 = ones(16, 8), ones(32, 16)
@cuda(1) let w1, x1 = ones(16, 8), ones(32, 16)
for _ in range(100) {
    let g0, g1 = slope(w0, x0), slope(w1, x1)
    w0 -= 0.1 * (g0 + g1.to(cuda(0)))
    w1 -= 0.1 * (g1 + g0.to(cuda(1)))
}
print(w0, w1)
