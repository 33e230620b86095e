# flags: --device cpu --gpu-memory 300K
# report: gpu_peak <= 300 * KiB
# Hoisting these copies must not ask for room for all of them at once.
@cpu let layers = [sin(arange(128 * 128) % (100 + i)).reshape(128, 128) / 20 for i in range(8)]
@cuda let x = ones(2, 128)
for _ in range(3) {
    for w in layers { x += tanh(x @ w.cuda()) / 4 }
}
print(x[0, :3])
