# A training step in bf16: nearly all of its arithmetic, attention's too, is on tensor cores, and nothing is copied about.
# counts: scalar_share <= 0.05 and bank_conflict_share <= 0.05 and device_copies == 0 and launches <= 75
# also: CUDA_SIM_CUBLAS=0
fn wave(shape, k) => (arange(shape[0] * shape[1]) ** 2 * k % 1009 / 10090 - 0.05).reshape(shape)
@cuda let params = [wave(shape, 7 + k) for k, shape in enumerate([[1024, 256], [256, 768], [256, 256], [256, 1024], [1024, 256]])]
@cuda let ids = (arange(2 * 257) ** 2 % 1021).reshape(2, 257)
fn loss(master) {
    let words, qkv, mix, up, down = master.to(bf16)
    let x = words[ids[:, :-1]]
    let q, k, v = (rms_norm(x, [256]) @ qkv).reshape(2, 256, 3, 4, 64).permute(2, 0, 3, 1, 4)
    x += attention(q, k, v, causal=true).transpose(1, 2).reshape(2, 256, 256) @ mix
    x += gelu(rms_norm(x, [256]) @ up) @ down
    cross_entropy((rms_norm(x, [256]) @ words.T).float().flatten(0, 1), ids[:, 1:].flatten())
}
let value, slopes = value_and_grad(loss)(params)
# tiny: 0.02
print(value, log(stack([g.norm() for g in slopes])))
