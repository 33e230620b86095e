# report: peak <= 1 * MiB
# Each iteration reads one row of `states`. A copy of all of it for each iteration would take 39 MiB.
fn run(w) {
    let states = ones(400, 64)
    for t in range(1, 400) { states[t] = tanh(states[t - 1] * w) }
    states.mean()
}
print(grad(run)(linspace(0.5, 1.5, 64))[::16])
