# A forecaster over sliding windows. It halves its rate when it does not improve, stops early, and keeps the best.
import optim

let window, patience = 8, 3
@cpu let series = sin(arange(90) * 0.4) + 0.3 * sin(arange(90) ** 2 * 0.37)
let scaled = (series - series[:60].mean()) / series[:60].std()
let inputs, targets = scaled[:-1].unfold(0, window, 1), scaled[window:]

fn predict(p, x) {
    let features = gelu(conv1d(pad(x[:, none], [4, 0], mode="replicate"), p.filters, dilation=2))
    linear(layer_norm(features.flatten(1), [3 * window]), p.w, p.b).squeeze(-1) + x[:, -1]
}

@cuda let params = {filters: cos(arange(9.0) * 2).reshape(3, 1, 3) * 0.5, w: zeros(1, 3 * window), b: zeros(1)}
let opt = optim.sgd(lr=0.02, momentum=0.8, weight_decay=1e-3)
let state, lr = opt.init(params), 0.02
let best, stale = {loss: inf, epoch: -1, params}, 0
@cuda for epoch in range(100) {
    for x, y in batches([inputs[:52], targets[:52]], 16) {
        params, state = opt.step(params, grad(fn(p) => mse_loss(predict(p, x), y))(params), state, lr=lr)
    }
    let loss = mse_loss(predict(params, inputs[52:]), targets[52:]).item()
    if loss < best.loss - 1e-3 {
        best, stale = {loss, epoch, params}, 0
        continue
    }
    stale += 1
    lr /= 2
    if stale == patience {
        print("stopped in epoch", epoch, "at the rate", lr)
        break
    }
}
print(best.epoch, best.loss)

@cuda let recent = scaled[-window:]
for _ in range(3) { recent = cat([recent[1:], predict(best.params, recent[none])]) }
print(recent[-3:])
