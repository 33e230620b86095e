# Where no save can come first, `exists` is a constant, which can choose between types.
fn kind(path) => if exists(path) { "there" } else { 0 }

let state = if exists("state.npy") { load("state.npy") } else { zeros(2) }
print(kind("state.npy"))
for _ in range(5000) {
    state += 1
    if state[0] == 5000 {
        print(kind("other.npy"))
        save("state.npy", state)
    }
}

if not exists("cache.npy") { save("cache.npy", arange(3)) }
print(load("cache.npy"))

if state[0] < 0 { save("sibling.npy", state) } else { print(kind("sibling.npy")) }

fn leaves_early() {
    if state[0] < 0 {
        save("left.npy", state)
        return
    }
    print(kind("left.npy"))
}
leaves_early()
print(kind("file_exists_stays_constant.tl"))
