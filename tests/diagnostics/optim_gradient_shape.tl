import optim
let opt, params = optim.adamw(), {layers: [{w: ones(2, 3)}]}
print(opt.step(params, {layers: [{w: ones(3)}]}, opt.init(params)))
