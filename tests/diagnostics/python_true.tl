print(ones(3).sum(0, keepdim=True))
