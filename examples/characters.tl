# Trains a small transformer to predict the next byte of a text (`text=yours.txt`), and then lets it write.
#
# With `checkpoint=model.safetensors` it saves as it goes, and a later run with more `steps` goes on from there.
# With `log=losses` it adds the losses that it reports to losses.csv, and draws all of those in losses.svg.
import optim

let steps, report_every, checkpoint = arg("steps", 300), arg("report_every", 50), arg("checkpoint", "")
let layers, width, heads, context, batch = arg("layers", 2), arg("width", 32), 4, arg("context", 32), arg("batch", 16)
let peak_rate, warm_up = arg("lr", 0.01), 20
let log_to = arg("log", "")

@cpu let text = utf8(load(arg("text", if exists("licence.txt") { "licence.txt" } else { "examples/licence.txt" })))
assert(len(text) > context, f"the text needs more than {context} bytes")

fn weights(rows, columns) => randn(rows, columns) * 0.05

fn new_block() => {
    qkv: weights(width, 3 * width),
    mix: weights(width, width),
    up: weights(width, 4 * width),
    down: weights(4 * width, width),
}

@cuda let params = {
    bytes: weights(256, width),
    places: weights(context, width),
    blocks: [new_block() for _ in range(layers)],
    out: weights(width, 256),
}

fn attend(p, x: f32[b, t, _]) {
    let q, k, v = (x @ p.qkv).reshape(b, t, 3, heads, width // heads).permute(2, 0, 3, 1, 4)
    scaled_dot_product_attention(q, k, v, is_causal=true).transpose(1, 2).reshape(b, t, width) @ p.mix
}

fn predict(p, ids: i64[b, t]) -> f32[b, t, 256] {
    let x = p.bytes[ids] + p.places[:t]
    for block in p.blocks {
        x += attend(block, rms_norm(x, [width]))
        x += gelu(rms_norm(x, [width]) @ block.up) @ block.down
    }
    rms_norm(x, [width]) @ p.out
}

fn loss(p, pieces) => cross_entropy(predict(p, pieces[:, :-1]).flatten(0, 1), pieces[:, 1:].flatten())

let opt = optim.adamw(betas=(0.9, 0.99))
let state = opt.init(params)
if checkpoint != "" and exists(checkpoint) {
    let saved = load(checkpoint, like={params, state})
    params, state = saved.params, saved.state
    print(f"resuming after step {state.step}")
}

for step in range(state.step + 1, steps + 1) {
    # The batch and the rate depend on the step alone, so a resumed run is the same as an unbroken one.
    seed(step)
    let lr = peak_rate * min(step / warm_up, sqrt(warm_up / step))
    let pieces = text[randint(len(text) - context, [batch, 1]) + arange(context + 1)]
    @cuda let value, grads = value_and_grad(loss)(params, pieces.long())
    params, state = opt.step(params, optim.clip_grad_norm(grads, 1.0), state, lr=lr)
    if step % report_every == 0 or step == steps {
        print(f"step {step}: loss {value:.3f}")
        if checkpoint != "" { save(checkpoint, {params, state}) }
        if log_to != "" {
            save(f"{log_to}.csv", {step, loss: value}, append=true)
            let logged = load(f"{log_to}.csv", like={step: i64[_], loss: f32[_]})
            plot(f"{log_to}.svg", {loss: logged.loss}, x=logged.step, title="Loss by step")
        }
    }
}

@cuda fn write(prompt: u8[n], count: int, temperature: float) {
    let ids = cat([prompt.long(), zeros(count, dtype=i64)])
    for at in range(n, n + count) {
        let logits = predict(params, ids[none, max(at - context, 0):at])[0, -1]
        ids[at] = multinomial(softmax(logits / temperature, 0), 1)[0]
    }
    ids.to(u8)
}

seed(0)
print(from_utf8(write(utf8(arg("prompt", "The ")), arg("length", 200), arg("temperature", 0.7))))
