import optim
let params = {w: ones(3)}
print(optim.adam().step(params, params, optim.sgd().init(params)))
