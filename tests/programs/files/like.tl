# `like=` gives its value's structure, sizes and devices, whatever the path.
@cuda let w = arange(3.0)
let state = {layers: [{w}, {w: (w * 2).cpu()}], unused: [], step: 7, rate: 0.5, done: false}
let n = int(ones(2).sum())
for ending in ["safetensors", "npz"] {
    save(f"state{n}.{ending}", state)
    let back = load(f"state{n}.{ending}", like=state)
    print(back, devices(back), 1 / back.step)
}
save("part.csv", w[:n])
print(load("part.csv", like=zeros(n, dtype=i64)), load("config.json", like={name: "", sizes: [0.0, 0]}))
print(utf8(load("poem" + ".txt", like="")), from_utf8(utf8(f"é{n}")[1:]))
