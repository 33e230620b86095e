# report: up_count == 8 and up_bytes == 2 * 1000 * 64 * 4 and gpu_peak < 1000 * 64 * 4
@cpu let data = ones(1000, 64)
let total = 0
@cuda for x in batches(data, 300) { total += x.sum() }
@cuda for x in progress(batches(data, 300, shuffle=true)) { total += x.sum() }
print(total)
