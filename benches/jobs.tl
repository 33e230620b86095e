# Each function is one row of jobs.py, which holds its inputs and the same work for the peers.
import fft
import linalg

fn gpt_training(p) {
    fn loss(w) {
        let x = w[0][p.ids]
        for i in range(4) {
            let qkv, out, up, down = w[1 + 4 * i:5 + 4 * i]
            let q, k, v = (layer_norm(x, [256]) @ qkv).reshape(8, 256, 3, 4, 64).permute(2, 0, 3, 1, 4)
            x += attention(q, k, v, causal=true).transpose(1, 2).reshape(8, 256, 256) @ out
            x += gelu(layer_norm(x, [256]) @ up, approximate="tanh") @ down
        }
        cross_entropy((layer_norm(x, [256]) @ w[0].T).flatten(0, 1), p.labels)
    }
    grad(loss)(p.w)
}

fn convnet_training(p) {
    fn layer(x, w, stride) => silu(batch_norm(conv2d(x, w, stride=stride, padding=1), training=true))
    fn loss(w) {
        let x = layer(p.x, w[0], 1)
        x = layer(x + layer(x, w[1], 1), w[2], 2)
        cross_entropy((x + layer(x, w[3], 1)).mean([2, 3]) @ w[4], p.labels)
    }
    grad(loss)(p.w)
}

fn lstm_training(p) {
    fn loss(w) {
        let h, c, total = zeros(32, 128), zeros(32, 128), 0
        for x in p.x {
            let i, f, g, o = (x @ w[0].T + h @ w[1].T).chunk(4, 1)
            c = sigmoid(f) * c + sigmoid(i) * tanh(g)
            h = sigmoid(o) * tanh(c)
            total += square(h).sum()
        }
        total
    }
    grad(loss)(p.w)
}

fn half_layer(p) => linear(silu(linear(p.x, p.gate)) * linear(p.x, p.up), p.down)

fn message_passing(p) {
    let x = p.x
    for _ in range(2) {
        x = relu(zeros_like(x).index_add(0, p.target, x[p.source] * p.weight[:, none]) @ p.w)
    }
    x
}

fn n_body(p) {
    let gaps = p.position[none] - p.position[:, none]
    (gaps * (p.mass * (square(gaps).sum(-1) + 0.01) ** -1.5)[..., none]).sum(1)
}

fn escape_time(p) {
    let x, y = p.a, p.b
    for _ in range(50) {
        let inside = x * x + y * y < 4
        x, y = where(inside, x * x - y * y + p.a, x), where(inside, 2 * x * y + p.b, y)
    }
    x
}

fn wave(p) {
    let old, u = p.u, p.u
    for _ in range(10) {
        let around = sum([roll(u, shift, dim) for shift, dim in [(1, 0), (-1, 0), (1, 1), (-1, 1), (1, 2), (-1, 2)]])
        old, u = u, 2 * u - old + 0.1 * (around - 6 * u)
    }
    u
}

fn small_ode(p) {
    fn slope(y, t) => tanh(p.w @ y) - y + sin(t)
    let y = p.y
    for i in range(1000) {
        let t = 0.01 * i
        y += 0.01 * slope(y + 0.005 * slope(y, t), t + 0.005)
    }
    y
}

fn upsampling(p) {
    let x = cat([interpolate(p.x, scale_factor=2, mode="bilinear"), p.skip], 1)
    conv2d(silu(group_norm(x, 8)), p.w)
}

fn nucleus(p) {
    let sorted = softmax(p.logits * 3, -1).sort(-1, descending=true).values
    where(sorted.cumsum(-1) - sorted < 0.9, sorted, 0).sum(-1)
}

fn gaussian_process(p) {
    fn loss(w) {
        let distances = square(p.x[:, none] - p.x).sum(-1)
        let lower = linalg.cholesky(exp(w[0] - distances * exp(w[1])) + exp(w[2]) * eye(len(p.x), dtype=f64))
        0.5 * square(linalg.solve_triangular(lower, p.y, upper=false)).sum() + log(lower.diagonal()).sum()
    }
    grad(loss)(p.w)
}

fn svd(p) {
    let u, s, vh = linalg.svd(p.x, full_matrices=false)
    u[:, :8] * s[:8] @ vh[:8]
}

fn spectral_step(p) {
    let ky, kx = fft.fftfreq(256)[:, none], fft.rfftfreq(256)
    let spectrum, laplacian = fft.rfft2(p.u), ky * ky + kx * kx
    fft.irfft2((spectrum - 0.1 * laplacian * fft.rfft2(p.u * p.u * p.u - p.u)) / (1 + laplacian * laplacian))
}

fn per_sample_gradients(p) {
    fn loss(w, x, label) {
        let h = relu(conv2d(relu(conv2d(x, w[0], stride=2)), w[1], stride=2))
        cross_entropy((h.flatten() @ w[2])[none], label[none])
    }
    vmap(grad(loss), in_dims=[none, 0, 0])(p.w, p.x, p.labels)
}

# Not a row: targets.py runs it with `checkpoint` as `wrap`, and without.
fn deep_transformer(wrap, x, layers) {
    fn layer(x, w) {
        let q, k, v = (layer_norm(x, [256]) @ w.qkv).reshape(8, 256, 3, 4, 64).permute(2, 0, 3, 1, 4)
        x += attention(q, k, v, causal=true).transpose(1, 2).reshape(8, 256, 256) @ w.out
        x + gelu(layer_norm(x, [256]) @ w.up) @ w.down
    }
    fn loss(layers) {
        let h = x
        for w in layers {
            h = wrap(layer)(h, w)
        }
        square(h).mean()
    }
    grad(loss)(layers)
}
