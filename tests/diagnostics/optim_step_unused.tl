import optim
let opt, w = optim.sgd(), ones(3)
opt.step(w, w, opt.init(w))
