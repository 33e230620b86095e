# `exists` sees the saves that can run before it.
print(exists("once.npy"))
save("./once.npy", ones(1))
print(exists("once.npy"))

# Work that is skipped once its file is there.
for _ in range(2) {
    if not exists("cached.npy") {
        print("computing")
        save("cached.npy", ones(2))
    }
    print(load("cached.npy"))
}

# A `load` has the type of the save further down the loop.
fn cached(path, compute) {
    if exists(path) { return load(path) }
    let value = compute()
    save(path, value)
    value
}
for i in range(3) { print(cached("first.npy", fn() => ones(2) * (i + 5))) }
for _ in range(3) {
    let history = if exists("history.npy") { load("history.npy") } else { zeros(1) }
    save("history.npy", cat([history, history[-1:] + 1]))
}
print(load("history.npy"))

# Inner, unrolled and `while` loops.
for i in range(3) {
    for _ in range(1) { print(i, exists("nested.npy")) }
    for j in range(i) { save("nested.npy", ones(1)) }
}
for name in ["a", "b"] {
    print(name, exists("unrolled.npy"))
    save("unrolled.npy", ones(1))
}
let tries = 0
while not exists("done.npy") {
    tries += 1
    if tries == 3 { save("done.npy", ones(1)) }
}
print(tries)

# A save in a branch counts only if it ran.
if tries == 3 { save("taken.npy", ones(1)) } else { save("skipped.npy", ones(1)) }
print(exists("taken.npy"), exists("skipped.npy"))
