let x = arange(24).reshape(2, 3, 4)
print(x.permute(2, 0, 1).reshape(4, -1), x.mT.flatten(1), x.transpose(0, 2)[1].T, x.view([6, 4])[1],
      x.size(-1), x.size(), x.numel())
let thin = zeros(1, 2, 1)
print(thin.squeeze().shape, thin.squeeze(1).shape, thin.squeeze([0, 1]).shape,
      thin.unsqueeze(-1).shape, tensor(1).flatten())
print(arange(2).reshape(2, 1).expand(2, -1, 3), x.narrow(2, -3, 2)[1], arange(7).unfold(0, 3, 2), x[0].unfold(0, 2, 1))
print(cat([x[0], x[1, :1]]), cat([x[0], ones(3, 1)], dim=-1), cat([zeros(0), ones(1, 2)]),
      stack([x[0, 0], x[1, 1]], dim=1))
print(stack([tensor(1), tensor(2)]), zeros(0, 4).reshape(-1, 2).shape, tensor(5).unfold(0, 1, 1))
