fn loss(p) => (leaky_relu(p.x, p.slope) * p.slope).sum()
print(grad(loss)({x: -ones(2), slope: tensor(0.1)}))
