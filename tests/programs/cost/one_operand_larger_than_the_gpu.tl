# A 24 MiB matrix on an 8 MiB GPU is streamed in rows, on every trip.
# flags: --gpu-memory 8M
# report: gpu_peak <= 8 * MiB and 10 * prefetched_bytes >= 7 * up_bytes
@cpu let table = arange(12288.0 * 512).reshape(-1, 512).sin()
@cuda let h = arange(512.0).cos()
@cuda for step in range(3) { h = (table @ h).tanh()[-512:] * 0.002 + h * 0.01 }
print(h.norm() * 1000)
