# A two-layer LSTM learns to give each token of a sequence two steps later, with its state carried between pieces.
import optim

let vocabulary, width = 5, 8
fn weights(rows, columns, phase) => sin(arange(rows * columns).reshape(rows, columns) * 1.7 + phase) * 0.4
fn new_cell(phase) => {
    input: weights(4 * width, width, phase),
    hidden: weights(4 * width, width, -phase),
    bias: zeros(4 * width),
}

fn run_cell(p, xs: f32[b, t, _], h, c) {
    let outputs = zeros(b, t, width)
    for at in range(t) {
        let i, f, g, o = (linear(xs[:, at], p.input, p.bias) + linear(h, p.hidden)).chunk(4, dim=1)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)
        outputs[:, at] = h
    }
    outputs, [h, c]
}

fn loss(p, ids, targets, carried) {
    let x = embedding(ids, p.tokens)
    for layer, cell in enumerate(p.cells) {
        x, carried[layer] = run_cell(cell, x, carried[layer][0], carried[layer][1])
    }
    cross_entropy(linear(x, p.out).transpose(1, 2), targets, ignore_index=-1), carried
}

let ids = arange(4 * 10).reshape(4, 10) ** 3 % 17 % vocabulary
let targets = pad(ids[:, :-2], [2, 0], value=-1)
let params = {
    tokens: weights(vocabulary, width, 0),
    cells: [new_cell(1), new_cell(2)],
    out: weights(vocabulary, width, 3),
}
let opt = optim.adam(lr=0.03)
let state = opt.init(params)
for epoch in range(4) {
    let carried = [[zeros(4, width), zeros(4, width)] for _ in params.cells]
    for start in range(0, 10, 6) {
        let (value, carried), grads =
            value_and_grad(loss, has_aux=true)(params, ids[:, start:start + 6], targets[:, start:start + 6], carried)
        params, state = opt.step(params, optim.clip_grad_norm(grads, 0.25), state)
        print(epoch, start, value)
    }
}
