# Fits a Gaussian process to a noisy curve by the gradient of its likelihood, and predicts between the points.
import linalg
import optim

let count = arg("points", 200)
let x = linspace(0, 10, count, dtype=f64)
fn truth(x) => sin(x) + 0.5 * cos(3 * x)
let y = truth(x) + 0.1 * randn(count, dtype=f64)

# The parameters are logarithms, which keeps them positive.
fn kernel(p, a, b) => exp(2 * p.height - 0.5 * ((a[:, none] - b) / exp(p.length)) ** 2)
fn factor(p) => linalg.cholesky(kernel(p, x, x) + exp(2 * p.noise) * eye(count, dtype=f64))

fn negative_log_likelihood(p) {
    let lower = factor(p)
    let whitened = linalg.solve_triangular(lower, y[:, none], upper=false)
    0.5 * whitened.square().sum() + log(lower.diagonal()).sum() + 0.5 * count * log(2 * pi)
}

# The mean and the standard deviation of the curve at `points`.
fn predict(p, points) {
    let lower = factor(p)
    let shared, whitened = [linalg.solve_triangular(lower, b, upper=false) for b in [kernel(p, x, points), y[:, none]]]
    shared.T @ whitened[:, 0], sqrt(exp(2 * p.height) - shared.square().sum(0))
}

let params = {height: zeros([], dtype=f64), length: zeros([], dtype=f64), noise: zeros([], dtype=f64)}
let opt = optim.adam(lr=0.1)
let state = opt.init(params)
for _ in range(arg("steps", 100)) {
    params, state = opt.step(params, grad(negative_log_likelihood)(params), state)
}
print(f"height {exp(params.height):.2f}, length {exp(params.length):.2f}, noise {exp(params.noise):.3f}")

let points = tensor([1.234, 5.678, 9.012], dtype=f64)
let means, deviations = predict(params, points)
for point, mean, deviation in zip(points, means, deviations) {
    print(f"at {point:.3f}: {mean:.3f} ± {deviation:.3f}, and the truth is {truth(point):.3f}")
}
