# One small gradient and then none: the weight moves by less than two steps of `lr`. (PyTorch gives NaN.)
import optim
let opt, w = optim.adam(lr=0.01), zeros(1, dtype=f16)
let state = opt.init(w)
for g in tensor([[0.002], [0.0]], dtype=f16) { w, state = opt.step(w, g, state) }
print(f"{w[0].float():.3f}")
