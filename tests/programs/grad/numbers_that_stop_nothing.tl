# A tensor may serve as a number inside `grad` if it is only shown, is detached, or does not depend on the argument.
fn show(value: float) { print(f"{value:.1f}") }
fn loss(x, slope) {
    show(x.sum())
    (leaky_relu(x, slope) + leaky_relu(x, detach(x[1])) + leaky_relu(x, x[1].item())).sum()
}
print(grad(loss)(tensor([-1.0, 2.0]), tensor(0.5)))
