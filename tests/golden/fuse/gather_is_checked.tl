let table, ids = tensor([[1.0, 2.0], [3.0, 4.0]]), tensor([1, -2, 1])
print(table[ids] * 2)
