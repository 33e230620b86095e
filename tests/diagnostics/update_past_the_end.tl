let totals = zeros(3, 8)
totals[[0, 2], 8:] += ones(2, 2)
print(totals)
