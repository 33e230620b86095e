let x = tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
let e = exp(x - x.amax(-1, keepdim=true))
print(e / e.sum(-1, keepdim=true))
