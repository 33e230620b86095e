import optim as optimizers
print(optimizers._decayed(1, 2, 3))
