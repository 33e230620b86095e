let x = tensor([[3, 1, 3], [-2, 1, 7]])
print(unique(x), unique(x, return_inverse=true, return_counts=true), unique(tensor([0.5, 0.5])), unique(zeros(0)))
print(isin(x, 3), isin(3, x), isin(x, arange(100) * 3 - 2), isin(x * 0.5, x, invert=true), isin(x, x[x > 9]), isin(x, x[x > 1]))
print(isin(tensor([nan, 1, 500, -1]), cat([arange(40.0), tensor([nan])])))
