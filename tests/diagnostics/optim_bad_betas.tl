import optim
let opt = optim.adam(betas=(0.9, 1.0))
