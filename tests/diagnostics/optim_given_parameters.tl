import optim
let opt = optim.sgd({w: ones(3)})
