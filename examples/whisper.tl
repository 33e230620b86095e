# Speech to text with Whisper, 30 seconds at a time: `tl run examples/whisper.tl audio=talk.wav`. It takes WAV, FLAC and
# MP3 at any rate. speech.mp3 was spoken by eSpeak NG.
let repo = arg("model", "hf://openai/whisper-tiny")
let config, rules = load(f"{repo}/config.json"), load(f"{repo}/generation_config.json")
let features, tok = load(f"{repo}/preprocessor_config.json"), tokenizer(f"{repo}/tokenizer.json")
@cuda let w = load(f"{repo}/model.safetensors").model

fn dense(p, x) => linear(x, p.weight, p.bias)
fn norm(p, x: f32[n, d]) => layer_norm(x, [d], p.weight, p.bias)
fn heads(x: f32[n, _]) => x.reshape(n, config.encoder_attention_heads, -1).transpose(0, 1)
fn keys_and_values(p, x) => {k: heads(linear(x, p.k_proj.weight)), v: heads(dense(p.v_proj, x))}
fn attend(p, x, k, v) => dense(p.out_proj, attention(heads(dense(p.q_proj, x)), k, v).transpose(0, 1).flatten(1))
fn feed_forward(p, x) => dense(p.fc2, gelu(dense(p.fc1, norm(p.final_layer_norm, x))))

fn log_mel(samples) {
    let spectrum = stft(samples, features.n_fft, features.hop_length, window=hann_window(features.n_fft))
    let levels = log10(clamp(tensor(features.mel_filters) @ spectrum[:, :-1].abs().square(), 1e-10))
    (maximum(levels, levels.amax() - 8) + 4) / 4
}

fn encode(mel) {
    let e = w.encoder
    let x = gelu(conv1d(mel, e.conv1.weight, e.conv1.bias, padding=1))
    x = gelu(conv1d(x, e.conv2.weight, e.conv2.bias, stride=2, padding=1)).T + e.embed_positions.weight
    for p in e.layers {
        let h = norm(p.self_attn_layer_norm, x)
        let own = keys_and_values(p.self_attn, h)
        x += attend(p.self_attn, h, own.k, own.v)
        x += feed_forward(p, x)
    }
    norm(e.layer_norm, x)
}

# The logits of the token after `token`, which is at position `at`.
fn decode(token, at: int, caches, heard) {
    let d = w.decoder
    let x = (d.embed_tokens.weight[token] + d.embed_positions.weight[at])[none]
    for i, p in enumerate(d.layers) {
        let h = norm(p.self_attn_layer_norm, x)
        let own = keys_and_values(p.self_attn, h)
        caches[i].k[:, at:at + 1], caches[i].v[:, at:at + 1] = own.k, own.v
        x += attend(p.self_attn, h, caches[i].k[:, :at + 1], caches[i].v[:, :at + 1])
        x += attend(p.encoder_attn, norm(p.encoder_attn_layer_norm, x), heard[i].k, heard[i].v)
        x += feed_forward(p, x)
    }
    d.embed_tokens.weight @ norm(d.layer_norm, x)[0], caches
}

# The start is followed by the language that the model hears, two fixed tokens, and then the text.
fn next_token(logits, at: int) -> int {
    let languages = tensor(values(rules.lang_to_id))
    if at == 0 { return int(languages[logits[languages].argmax()]) }
    if at < 3 { return [rules.task_to_id.transcribe, rules.no_timestamps_token_id][at - 1] }
    logits[rules.suppress_tokens] = -inf
    if at == 3 { logits[rules.begin_suppress_tokens] = -inf }
    int(logits.argmax())
}

@cuda fn transcribe(samples: f32[n]) {
    let encoded = encode(log_mel(pad(samples, [0, features.n_samples - n])))
    let heard = [keys_and_values(p.encoder_attn, encoded) for p in w.decoder.layers]
    let caches = tree_map(fn(x) => zeros_like(x[:, :rules.max_length]), heard)
    @cpu let ids, end = full([rules.max_length], rules.decoder_start_token_id), 1
    while end < rules.max_length {
        let logits, caches = decode(int(ids[end - 1]), end - 1, caches, heard)
        let token = next_token(logits, end - 1)
        if token == rules.eos_token_id { break }
        ids[end] = token
        end += 1
    }
    tok.decode(ids[4:end])
}

let audio = load(arg("audio", if exists("speech.mp3") { "speech.mp3" } else { "examples/speech.mp3" }))
let samples = resample(audio.samples.mean(0), audio.rate, features.sampling_rate)
for piece in batches(samples, features.n_samples) {
    print(transcribe(piece).strip())
}
