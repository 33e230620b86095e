print(tensor([[1, 2], [3]]))
