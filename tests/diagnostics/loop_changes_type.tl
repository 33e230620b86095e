let best = none
for row in ones(3, 2) { best = row }
print(best)
