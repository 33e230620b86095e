# The 16 MiB of floats never exist, with a split, shuffling, a short last batch, several epochs and a wait in the loop.
# report: peak <= 10 * MiB and 10 * prefetched_bytes >= 7 * up_bytes
@cpu let pixels = (arange(2 ** 22) % 251).to(u8).reshape(-1, 32, 32)
@cpu let mean = arange(32.0) / 64
@cpu let data = ((pixels / 255 - mean) / 0.3).reshape(-1, 1024)
let total = 0.0
for epoch in range(2) {
    @cuda for x in batches(data[:4000], 300, shuffle=true) { total += x.square().sum().item() }
}
@cuda for row in range(4000, 4096) { total += data[row].sum().item() }
print(total / 1e6)
