let layers = [ones(1), ones(2)]
let text = "a"
for _ in [0] * 20 { text += text }
for step in range(4000) {
    print(layers[step % 2])
    for _ in [0] * 100 { _ = str(text) }
}
