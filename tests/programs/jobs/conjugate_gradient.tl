# Conjugate gradient in f64, with a matrix and with a stencil.
fn cg(apply, b: f64[n], tol=1e-10, most=500) {
    let x = zeros_like(b)
    let r = b - apply(x)
    let p = r
    let rs = r @ r
    for i in range(most) {
        let ap = apply(p)
        let alpha = rs / dot(p, ap)
        x += alpha * p
        r -= alpha * ap
        let next = r.dot(r)
        if next.sqrt() < tol { return {x, steps: i + 1, ok: true} }
        p = r + (next / rs) * p
        rs = next
    }
    {x, steps: most, ok: false}
}
let n = 40
let a = diag(full([n], 2.0, dtype=f64)) - diag(ones(n - 1, dtype=f64), 1) - diag(ones(n - 1, dtype=f64), -1)
let b = linspace(0, 1, n, dtype=f64)
@cuda let res = cg(fn(v) => a @ v, b)
print(res.steps, res.ok, res.x[::10], (a @ res.x - b).norm() < 1e-8)
fn lap(v) => 2 * v - pad(v[1:], [0, 1]) - pad(v[:-1], [1, 0])
print(cg(lap, b).x.max(), allclose(cg(lap, b).x, res.x))
