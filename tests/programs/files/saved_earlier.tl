# A path that the program has saved to has the type of what was saved, not of what is on the disk now.
print(load("table.csv").shape)
save("./table.csv", arange(3))
print(load("table.csv"), load("table.csv", dtype=i16))
save("pixels.png", arange(2).reshape(1, 2).to(u8))
print(load("pixels.png"))
for n in range(1, 4) { save("last.npz", [arange(n), n]) }
print(load("last.npz"))
save("empty.safetensors", {})
print(load("empty.safetensors"))
