# A network with one hidden layer. train.py trains it with PyTorch, on any number of processes and machines.

let width = arg("width", 32)

fn init(inputs) => {w0: randn(inputs, width) / sqrt(inputs), b0: zeros(width), w1: randn(width) / sqrt(width)}

fn predict(p, x) => gelu(x @ p.w0 + p.b0) @ p.w1

fn loss(p, x, y) => mse_loss(predict(p, x), y)
