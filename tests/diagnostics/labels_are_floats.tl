print(cross_entropy(ones(2, 3), tensor([0.0, 2.0])))
