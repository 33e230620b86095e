# Finds faults in sensor readings: a linear model forecasts each reading from a sliding window of those before it,
# and the readings that it misses by most are reported. The windows overlap, but are never copied.
let length, window = arg("length", 20_000), arg("window", 32)

# Four noisy sensors, each with its own rhythm, and three glitches to find.
@cpu let series = sin(arange(length)[:, none] * tensor([0.05, 0.11, 0.23, 0.37])) + 0.05 * randn(length, 4)
for share, sensor, jump in [[0.2, 1, 1.5], [0.55, 3, -1.2], [0.9, 0, 0.9]] {
    series[int(share * length), sensor] += jump
}

# Least squares, by gradient descent on the normal equations.
fn fit(inputs: f32[n, features], targets: f32[n, outputs]) {
    let gram, moments = inputs.T @ inputs / n, targets.T @ inputs / n
    let weight, rate = zeros(outputs, features), 1 / gram.norm()
    for _ in range(200) {
        weight -= rate * (weight @ gram - moments)
    }
    weight
}

# Only the series travels to the GPU, and the products read the windows from it in place.
@cuda fn forecast_errors(series: f32[_, _]) {
    let windows, next = series[:-1].unfold(0, window, 1).mT.flatten(1), series[window:]
    next - linear(windows, fit(windows, next))
}

let errors = forecast_errors(series)
print(f"forecasts are off by {errors.std():.2f} as a rule")
let misses, sensors = errors.abs().max(1)
for at in misses.topk(3).indices {
    let direction = if errors[at, sensors[at]] > 0 { "high" } else { "low" }
    print(f"step {at + window}: sensor {sensors[at]} is too {direction}")
}
