# report: peak <= 8 * MiB and clone_bytes <= 4 * MiB
# Writes in nested loops and branches, of any size, are undone in place. Each buffer takes about 0.4 MB.
fn grid(x) {
    let out = zeros(40, 40, 64)
    for i in range(1, 40) {
        for j in range(1, i + 1) {
            if (i + j) % 3 != 0 {
                if j % 2 == 0 { out[i, j] = tanh(out[i - 1, j] + out[i, j - 1] * x[i]) } else { out[i, j] += x[j] }
            }
        }
    }
    out.square().sum()
}
fn columns(x) {
    let out, h = zeros(64, 1600), x[0]
    for t in range(1000) {
        h = if t % 2 == 0 { tanh(h + out[:, t // 2]) } else { h * x[t % 40] }
        out[:, t:t + 1 + t % 3] += h[:, none]
        if t >= 200 and h.sum() > 0 { break }
    }
    out.square().mean()
}
fn scattered(x) {
    let out = ones(1600, 64)
    for t in range(100) {
        let ids = tensor([3, 5, 2, 900]) + 7 * t
        if t % 5 != 0 { out[ids] = tanh(out[ids - 7] * x[:4]) }
    }
    out.square().mean()
}
let x = sin(arange(40 * 64).float()).reshape(40, 64) * 0.3 + 0.5
for f in [grid, columns, scattered] { print(grad(f)(x).abs().sum()) }
