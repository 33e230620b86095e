# Numbers are parameters too, a rate can have a gradient, and clipping spans devices.
import optim

let opt = optim.sgd(lr=0.25, momentum=0.5)
let x = 0
let state = opt.init(x)
for _ in range(2) { x, state = opt.step(x, grad(fn(x) => (x - 4) ** 2)(x), state) }
print(x, state)

let w = ones(2)
print(grad(fn(lr) => opt.step(w, 3 * w, opt.init(w), lr=lr)[0].sum())(0.1))
print(optim.clip_grad_norm([tensor([2.0]).cuda(), tensor([4.0]).cpu(), 4, arange(2)], 3))
