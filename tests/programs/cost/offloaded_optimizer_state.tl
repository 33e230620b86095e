# The weights take half of the GPU, and their two moments live on the CPU. One is offloaded as a view.
# flags: --gpu-memory 4M
# report: gpu_peak <= 4 * MiB
@cuda let ws = [(arange(65536.0).reshape(256, 256) + k).sin() for k in range(8)]
@cpu let ms = [zeros(256, 256) for _ in ws]
@cpu let vs = [zeros(256, 256) for _ in ws]
@cuda for step in range(3) {
    for i, w in enumerate(ws) {
        ms[i] = (0.9 * ms[i] + w).cpu()
        let squares = 0.9 * vs[i].T + w * w
        @cpu let v = squares.T
        vs[i] = v
    }
    for i, w in enumerate(ws) { ws[i] = w - 0.1 * ms[i] / (vs[i].T.sqrt() + 1) }
}
print(stack([w.norm() for w in ws]).sum())
