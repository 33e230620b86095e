# Steps of training on one batch. The model's file comes first, and defines `loss`, `opt` and `slot`.
@cuda let first = load("model.safetensors")
@cuda let batch = load("batch.safetensors")

@cuda fn work() {
    let weights, state, losses = first, opt.init(first), zeros(steps)
    for step in range(steps) {
        let value, gradients = value_and_grad(loss)(weights, batch)
        weights, state = opt.step(weights, gradients, state)
        losses[step] = value
    }
    losses, state[slot], weights
}
