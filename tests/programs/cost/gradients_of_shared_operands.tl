# report: peak <= 12 * MiB
# However a matrix is shared, no item of the batch gets a gradient of its own. Those would take 16 MiB or more.
let x, w = sin(arange(64 * 256 * 4).float()).reshape(64, 256, 4), eye(256) + 0.01
let uses = [
    fn(w) => x.mT @ w[none],
    fn(w) => x.mT @ w.expand(64, 256, 256).mT,
    fn(w) => stack([w, w * 2])[:, none] @ x.reshape(2, 32, 256, 4),
    fn(w) => x.reshape(32, 2, 256, 4).mT @ stack([w, w * 2]),
    fn(w) => einsum("ij,bjk->bik", w, x),
]
for use in uses { print(grad(fn(w) => use(w).square().mean())(w).abs().sum()) }
