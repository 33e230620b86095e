let total = 0
for i in range(2) { total += (4 * i) // i }   # fails: division zero
print(total)
