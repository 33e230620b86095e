import optim
let opt, params = optim.sgd(), {w: ones(3), b: ones(1)}
print(opt.step(params, {w: ones(3)}, opt.init(params)))
