let a, b = sin(arange(37 * 70)).reshape(37, 70), cos(arange(50 * 70) * 1.3).reshape(50, 70)
let weights = arange(70) / 70
fn show(pairs) => print(pairs[::12, ::16], pairs.float().mean())
show((weights * (a[:, none] - b) ** 2).sum(-1))
show(minimum(a[:, none], b).sum(-1) / (100 + maximum(a[:, none], b).sum(-1)))
show(log1p(abs(a[:, none] * b)).amax(-1))
show((a[:, none] > b).sum(-1))
show((a[:, :, none] + b.T[none]).amin(1))
print(grad(fn(a) => exp(-abs(a[:, none] - b).mean(-1)).sum())(a)[::12, ::23])
