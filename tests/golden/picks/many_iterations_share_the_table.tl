# One upload costs less than a wait on each iteration, so the gather stays.
@cpu let table = zeros(100000, 8)
@cuda let total = zeros(4, 8)
@cuda for step in range(1000) { total += table[arange(4) + step] }
print(total)
