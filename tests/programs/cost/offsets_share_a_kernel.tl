# Equal work at other offsets is one kernel, whether or not the offsets are aligned, and stays in place.
# report: clone_bytes == 0
let x = arange(20000.0) % 97
let parts = [x[start:start + 2048].sqrt().sum() for start in [0, 4, 7, 4096, 9001]]
for start in [0, 3, 2048, 5001] { x[start:start + 2048] *= 2 }
for start in [1, 8, 4001] { x[start:start + 1024] += x[start + 10000:start + 11024] }
let w = x[:64].reshape(8, 8) / 100
print(stack(parts), x.mean(), stack([(x[start:start + 32].reshape(4, 8) @ w).sum() for start in [0, 5, 64]]))
