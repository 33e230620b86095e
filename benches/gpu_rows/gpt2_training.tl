# GPT-2's loss in bf16, from weights in f32. gpt2.py writes the files.
import optim

let config = load("config.json")
let opt, slot = optim.adamw(lr=config.rate), "m"

fn dense(p, x) => linear(x, p.weight.T, p.bias)
fn norm(p, x) => layer_norm(x, p.weight.shape, p.weight, p.bias, config.layer_norm_epsilon)

fn loss(master, batch) {
    let w = master.to(bf16)
    let b, n = batch.ids.shape
    let x = w.wte.weight[batch.ids] + w.wpe.weight[:n]
    for p in w.h {
        let q, k, v = dense(p.attn.c_attn, norm(p.ln_1, x)).reshape(b, n, 3, config.n_head, -1).permute(2, 0, 3, 1, 4)
        let mixed = attention(q, k, v, causal=true)
        x += dense(p.attn.c_proj, mixed.transpose(1, 2).flatten(2))
        let hidden = gelu(dense(p.mlp.c_fc, norm(p.ln_2, x)), approximate="tanh")
        x += dense(p.mlp.c_proj, hidden)
    }
    let logits = linear(norm(w.ln_f, x), w.wte.weight)
    cross_entropy(logits.float().flatten(0, 1), batch.labels.flatten())
}
