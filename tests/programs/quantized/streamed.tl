# Only the codes and the scales travel, though the GPU cannot hold them all.
# flags: --gpu-memory 1M
# report: up_bytes <= 1200 * KiB
@cpu let q = {codes: (arange(2048)[:, none] * 3 + arange(512) ** 2 % 251).to(u8), scale: full([2048, 32], 0.01, dtype=f16)}
@cuda let y = linear(ones(1, 1024), q)
print(y[0, :3], y[0, -1])
