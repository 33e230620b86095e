# A convolutional variational autoencoder. Its noise is an argument, so that PyTorch can have the same.
import optim

fn wave(shape, phase) => sin(arange(zeros(shape).numel()).reshape(shape) * 1.3 + phase)

fn encode(p, x) {
    let features = leaky_relu(conv2d(x, p.down, stride=2, padding=1)).flatten(1)
    linear(features, p.code, p.code_bias).chunk(2, 1)
}

fn decode(p, z) => conv_transpose2d(silu(linear(z, p.spread)).view(-1, 2, 3, 3), p.up, stride=2, padding=1)

fn loss(p, x, noise, beta=1.0) {
    let mu, log_variance = encode(p, x)
    let z = mu + exp(0.5 * log_variance) * noise
    let reconstruction = binary_cross_entropy_with_logits(decode(p, z), x, reduction="sum") / len(x)
    let divergence = -0.5 * (1 + log_variance - mu.pow(2) - log_variance.exp()).sum(1).mean()
    reconstruction + beta * divergence, {reconstruction, divergence}
}

@cpu let data = {x: (wave([10, 1, 6, 6], 0) > 0.2).float(), noise: wave([10, 2], 1)}
@cuda let params = {
    down: wave([2, 1, 3, 3], 2) * 0.3,
    code: wave([4, 18], 3) * 0.1,
    code_bias: zeros(4),
    spread: wave([18, 2], 4) * 0.5,
    up: wave([2, 1, 4, 4], 5) * 0.3,
}
let opt = optim.adamw(lr=0.02)
let state = opt.init(params)
for epoch in range(4) {
    let totals = {reconstruction: 0.0, divergence: 0.0}
    @cuda for batch in batches(data, 4) {
        let grads, parts = grad(loss, has_aux=true)(params, batch.x, batch.noise, beta=min(1.0, epoch / 2))
        params, state = opt.step(params, grads, state)
        totals = tree_map(fn(total, part) => total + part * len(batch.x) / 10, totals, parts)
    }
    print(epoch, totals)
}
print(decode(params, ones(1, 2)).sigmoid()[0, 0, 0])
