# A run that is saved and loaded goes on as an unbroken one does, with parameters of every kind.
import optim as optimizers
fn loss(p) => square(p.w - 3).sum() + square(p.layers[0].double() + p.rate).sum()

fn train(opt, params, state, steps) {
    for _ in range(steps) { params, state = opt.step(params, grad(loss)(params), state) }
    {params, state}
}

let params = {w: tensor([1.0, -2.0]), layers: [ones(2, dtype=f64)], rate: tensor(0.5), counts: arange(2)}
for opt in [optimizers.sgd(0.1), optimizers.sgd(0.1, momentum=0.5), optimizers.adam(0.1, weight_decay=0.2)] {
    let first = {params, state: opt.init(params)}
    save("halfway.safetensors", train(opt, params, first.state, 3))
    let unbroken = train(opt, params, first.state, 6)
    for saved in [load("halfway.safetensors", like=first), load("halfway.safetensors")] {
        assert_close(train(opt, saved.params, saved.state, 3).params, unbroken.params, rtol=0, atol=1e-5)
    }
    print(unbroken.params)
}
