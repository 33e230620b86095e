# With room, what was moved to the CPU is still on the GPU, so it is neither waited for nor uploaded.
# report: up_bytes == 0 and syncs == 1
@cuda let x = ones(1024, 512)
let saved = [(x * (k + 1)).cumsum(0).cpu() for k in range(3)]
@cuda let total = zeros(512)
@cuda for h in saved { total = (h @ (total + 1e-6)).tanh()[:512] * 1e-6 }
print(total.sum() * 1000)
