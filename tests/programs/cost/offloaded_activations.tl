# The backward pass reads the activations that were moved to the CPU from there. All of them would take 12 MiB.
# flags: --gpu-memory 3M
# report: gpu_peak <= 3 * MiB
@cuda let x = arange(2048.0 * 64).reshape(-1, 64).sin()
@cuda let ws = [(arange(4096.0).reshape(64, 64) * (k + 1)).square().sin() / 5 for k in range(12)]
@cuda fn loss(ws) {
    let h = x
    for w in ws { h = tanh(h @ w).cpu() }
    for w in ws { h = relu(h @ w).cpu() }
    h.square().mean()
}
print(grad(loss)(ws)[0].norm() * 1000)
