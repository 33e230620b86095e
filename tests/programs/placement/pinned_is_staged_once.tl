# flags: --device cpu
# report: up_count == 3 and 64 * KiB <= pinned_peak < 65 * KiB
@pinned let x = zeros(16 * 1024)
for i in range(3) {
    x[i] = i + 1
    print(@cuda { x.sum() })
}
