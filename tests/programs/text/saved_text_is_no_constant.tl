# Beyond the reference. A `load` sees what an earlier iteration has saved.
for i in range(5000) {
    let text = load("words.txt")
    save("words.txt", text[:4 + i] + f"{i}")
    if i == 2 { break }
}
print(load("words.txt"), [f"{exists(path)}" for path in lines("words.txt") + ["words.txt"]])
