# A small vision transformer, on batches whose last is shorter.
fn wave(shape, k) => sin(arange(numel(zeros(shape))) * k).reshape(shape) * 0.2
let d, h = 24, 3
let p = {patch: wave([d, 3, 4, 4], 0.3), pb: wave([d], 1.1), cls: wave([1, 1, d], 0.7), pos: wave([1, 17, d], 0.9), qkv: wave([3 * d, d], 0.21), o: wave([d, d], 0.13), head: wave([10, d], 0.77)}
@cuda fn vit(img: f32[b, 3, _, _]) {
    let x = conv2d(img, p.patch, p.pb, stride=4).flatten(2).transpose(1, 2)
    x = cat([p.cls.expand(b, -1, -1), x], dim=1) + p.pos
    let q, k, v = linear(layer_norm(x, [d]), p.qkv).reshape(b, -1, 3, h, d // h).permute(2, 0, 3, 1, 4)
    let att = softmax(einsum("bhid,bhjd->bhij", q, k) * (d // h) ** -0.5, dim=-1)
    let y = (att @ v + scaled_dot_product_attention(q, k, v)).transpose(1, 2).reshape(b, -1, d)
    x += linear(gelu(y), p.o)
    linear(layer_norm(x, (d,))[:, 0], p.head)
}
let images = wave([5, 3, 16, 16], 0.05)
for i in range(0, 5, 2) {
    let probs = vit(images[i:i + 2]).softmax(-1)
    let best, which = probs.max(dim=1)
    print(best, which)
}
