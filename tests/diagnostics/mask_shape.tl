let x = zeros(3, 4)
print(x[:, tensor([true, false, true])])
