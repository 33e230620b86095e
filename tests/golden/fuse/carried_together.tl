# Neither value needs the other's new one, but they share a kernel.
let x, y = ones(64), zeros(64)
for _ in range(10) { x, y = x * x - y * y, 2 * x * y }
print(x, y)
