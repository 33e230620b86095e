# A chat with SmolLM2-135M-Instruct in the terminal. Ctrl-D ends it. `temperature=0` always takes the likeliest token,
# and `bits=8` or `bits=4` quantizes the weights.
let repo = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
let config, tok = load(f"{repo}/config.json"), tokenizer(f"{repo}/tokenizer.json")
let bits = arg("bits", 16)
fn pack(weight) => if bits < 16 and weight.ndim == 2 { quantize(weight, bits) } else { weight }
@cuda let w = tree_map(pack, load(f"{repo}/model.safetensors").model)

let temperature, top_p = arg("temperature", 0.6), arg("top_p", 0.9)
let context, max_answer = arg("context", 2048), arg("tokens", 256)
let head = config.hidden_size // config.num_attention_heads

# The weights stay as they are stored, and become f32 as they are read.
fn dense(p, x) => linear(x, if bits < 16 { p.weight } else { p.weight.float() })
fn norm(p, x) => rms_norm(x, [config.hidden_size], p.weight.float(), config.rms_norm_eps)
fn heads(x: f32[n, _]) => x.reshape(n, -1, head).transpose(0, 1)

fn rotate(x, angle) {
    let a, b = x.chunk(2, -1)
    cat([a * cos(angle) - b * sin(angle), b * cos(angle) + a * sin(angle)], -1)
}

# The logits of the token after `ids`, which start at position `at`.
@cuda fn forward(ids: i64[n], caches, at: int) {
    let x = embedding(ids, w.embed_tokens.weight).float()
    let angle = outer(arange(at, at + n).float(), 1 / config.rope_theta ** (arange(0, head, 2) / head))
    for i, p in enumerate(w.layers) {
        let h, a = norm(p.input_layernorm, x), p.self_attn
        caches[i].k[:, at:at + n] = rotate(heads(dense(a.k_proj, h)), angle)
        caches[i].v[:, at:at + n] = heads(dense(a.v_proj, h))
        let q, k, v = rotate(heads(dense(a.q_proj, h)), angle), caches[i].k[:, :at + n], caches[i].v[:, :at + n]
        x += dense(a.o_proj, attention(q, k, v, causal=true).transpose(0, 1).reshape(n, -1))
        h = norm(p.post_attention_layernorm, x)
        x += dense(p.mlp.down_proj, silu(dense(p.mlp.gate_proj, h)) * dense(p.mlp.up_proj, h))
    }
    dense(w.embed_tokens, norm(w.norm, x[-1:]))[0], caches
}

# Draws among the fewest likeliest tokens whose probabilities add up to `top_p`.
fn sample(logits) -> int {
    if temperature == 0 { return int(argmax(logits)) }
    let p, tokens = softmax(logits / temperature, 0).sort(descending=true)
    int(tokens[multinomial(where(p.cumsum(0) - p < top_p, p, 0), 1)])
}

# How many tokens at the start of `prompt` are in the caches already. The last one is always left to run.
fn shared_length(prompt, cached) -> int {
    let n = min(len(prompt) - 1, len(cached))
    int((prompt[:n] == cached[:n]).cumprod(0).sum())
}

@cpu fn encode(messages) => tok.encode(tok.chat(messages), add_special_tokens=false)

let shape = [config.num_key_value_heads, context, head]
@cuda let caches = [{k: zeros(shape), v: zeros(shape)} for _ in w.layers]
# The conversation's tokens. The caches hold the keys and values of those before `at`.
@cpu let ids = zeros(context, dtype=i64)
let at, messages, written, seconds = 0, {role: [], content: []}, 0, 0.0

print("> ", end="", file=stderr)
for line in lines("-") {
    messages = {role: messages.role + ["user"], content: messages.content + [line]}
    # The oldest turns make room for the answer.
    let prompt = encode(messages)
    while len(prompt) + max_answer > context and len(messages.role) > 1 {
        messages = {role: messages.role[2:], content: messages.content[2:]}
        prompt = encode(messages)
    }
    assert(len(prompt) + max_answer <= context, "the message is too long: give a larger `context`")

    let start, end, began = len(prompt), len(prompt), now()
    at = shared_length(prompt, ids[:at])
    ids[:end] = prompt
    while end < start + max_answer {
        let logits, caches = forward(ids[at:end], caches, at)
        let token = sample(logits)
        at = end
        if token == config.eos_token_id { break }
        ids[end] = token
        end += 1
        print(tok.decode(ids[start:end], start=-1), end="")
    }
    written, seconds = written + end - start, seconds + now() - began
    messages = {role: messages.role + ["assistant"], content: messages.content + [tok.decode(ids[start:end])]}
    print()
    print("> ", end="", file=stderr)
}
if written > 0 { print(f"\n{written} tokens, {written / seconds:.1f} a second", file=stderr) }
