# The parts take 3 MiB in all, and the backward pass keeps no copy of the whole for each.
# report: peak <= 24 * MiB
fn f(w) {
    let h, outs = zeros(32, 128), []
    for t in range(200) { h = tanh(h @ w + 0.1); outs += [h] }
    stack(outs).square().mean()
}
print(grad(f)(eye(128) * 0.5).sum())
