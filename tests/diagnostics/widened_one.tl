let h = zeros(1, 4)
for _ in range(5) { h = h + ones(3, 4) }
print(h)
