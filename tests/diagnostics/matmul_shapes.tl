print("started")
let x, w = ones(32, 28 * 28), ones(3 * 256, 10)
print(x @ w)
