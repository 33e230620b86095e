# The gather may fail, so it is not hoisted. It is made and uploaded on the first iteration alone.
@cpu let data = sin(arange(40)).reshape(10, 4)
@cpu let rows = tensor([2, 5])
@cuda let total = zeros(2, 4)
for _ in range(3) { total = total * 2 + data[rows].cuda() }
print(total)
