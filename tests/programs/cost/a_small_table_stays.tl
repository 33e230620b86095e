# Many iterations pick from a table that fits, so it is uploaded once and the host never waits for the ids.
# report: up_bytes == 1 * MiB and syncs == 1
@cpu let table = arange(4096.0 * 64).reshape(-1, 64).cumsum(1) / 1e6
@cuda let total = zeros(64)
@cuda for step in range(50) { total += table[(arange(32) * 101 + step) % 4096].mean(0) }
print(total[5])
