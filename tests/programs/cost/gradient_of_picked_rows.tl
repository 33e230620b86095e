# The loop changes the table. Only the picked rows go up, and only their gradients come down.
# report: up_bytes <= 64 * KiB and down_bytes <= 64 * KiB and gpu_peak <= 256 * KiB
@cpu let table = arange(20000.0 * 32).reshape(-1, 32).sin()
@cuda let w = arange(128.0).reshape(32, 4).cos()
@cuda fn loss(table, ids) => (embedding(ids, table) @ w).square().sum() + table[ids[0] + 1].sum()
for step in range(5) {
    @cuda let ids = (arange(32).reshape(8, 4) * 613 + step) % 19999
    table -= 0.01 * grad(loss)(table, ids)
    @cuda { table[ids[1]] += table[ids[2]] * w[0, 0] }
}
print(table[:2000].norm(), table[613].sum())
