# Trains a small ResNet on the digits of digits.tl, in mixed precision and with batch norm's running statistics.
import optim

let epochs, held_out, width = arg("epochs", 4), 297, 16
@cpu let table = load(if exists("digits.csv") { "digits.csv" } else { "examples/digits.csv" })
let images, labels = table[:, :64].reshape(-1, 1, 8, 8) / 16, table[:, 64].long()

fn new_layer(inputs) =>
    {filters: randn(width, inputs, 3, 3) * sqrt(2 / (9 * inputs)), gain: ones(width), bias: zeros(width)}
@cuda let params = {layers: [new_layer(inputs) for inputs in [1] + [width] * 4], head: randn(10, 4 * width) * 0.1}
@cuda let statistics = [{mean: zeros(width), var: ones(width)} for _ in params.layers]

fn layer(p, running, x, training) {
    x = conv2d(x, p.filters, padding=1)
    if not training { return batch_norm(x, running.mean, running.var, p.gain, p.bias), running }
    let y, mean, var = batch_norm_step(x, running.mean, running.var, p.gain, p.bias)
    y, {mean, var}
}

# The logits, and the next statistics.
fn predict(p, statistics, x, training) {
    x, statistics[0] = layer(p.layers[0], statistics[0], x, training)
    for i in [1, 3] {
        let h = relu(x)
        h, statistics[i] = layer(p.layers[i], statistics[i], h, training)
        h, statistics[i + 1] = layer(p.layers[i + 1], statistics[i + 1], relu(h), training)
        x += h
    }
    linear(avg_pool2d(relu(x), 4).flatten(1), p.head), statistics
}

let loss = autocast(fn(p, statistics, x, y) {
    let logits, statistics = predict(p, statistics, x, true)
    cross_entropy(logits, y), statistics
})

# Gains and biases do not decay.
let decay = tree_map(fn(path) => if path.endswith(["gain", "bias"]) { 0.0 } else { 0.05 }, tree_paths(params))
let opt = optim.adamw(lr=0.01, weight_decay=decay)
let state = opt.init(params)
for epoch in range(epochs) {
    let total = 0.0
    @cuda for x, y in batches([images[held_out:], labels[held_out:]], 50, shuffle=true) {
        let (value, next), grads = value_and_grad(loss, has_aux=true)(params, statistics, x, y)
        statistics = next
        params, state = opt.step(params, grads, state)
        total += value * len(y)
    }
    print(f"epoch {epoch + 1}: loss {total / (len(labels) - held_out):.4f}")
}

@cuda let right = (predict(params, statistics, images[:held_out], false)[0].argmax(1) == labels[:held_out]).sum()
print(f"accuracy on {held_out} unseen digits: {100 * right / held_out:.1f}%")
