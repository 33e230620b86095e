# report: peak <= 16 * MiB and clone_bytes <= 8 * MiB
# The backward pass writes to buffers in place too, so its own gradient tapes none of them whole.
fn f(x) {
    let out = zeros(300, 256)
    for t in range(1, 300) { if t % 7 != 0 { out[t] = tanh(out[t - 1] * x[t] + 0.5) } }
    out.square().sum()
}
print(grad(fn(x) => grad(f)(x).square().mean())(full([300, 256], 0.4)).sum())
