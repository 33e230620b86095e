# A backward pass sees what the forward pass loaded, and not the file as it is by then.
fn doubling() {
    let y = load("y.npy", like=ones(2))
    save("y.npy", y * 2)
    y
}
fn show(f) {
    save("y.npy", ones(2))
    print(value_and_grad(f)(ones(2)), load("y.npy"))
}

fn in_loop(x) {
    let s = 0
    for _ in range(3) { s += (x * doubling()).sum() }
    s
}
show(in_loop)
show(fn(x) => if x.sum() > 0 { (x * doubling()).sum() } else { x.sum() })

fn in_nested_loops(x) {
    let s = 0
    for i in range(10) {
        for j in range(i) { if j != 1 { s += (x * doubling()).sum() } }
        if i == 3 { break }
    }
    s
}
show(in_nested_loops)

fn in_while(x) {
    for _ in range(2) {
        let y, count = zeros(2), 0
        while count < 2 { y += doubling(); count += 1 }
        x = x * y
    }
    x.sum()
}
show(in_while)

# The gradient of 7 x^3 is 21 x^2, and its gradient is 42 x.
fn cubic(x) {
    let s = 0
    for _ in range(3) { s += (x ** 3 * doubling()).sum() }
    s
}
show(fn(x) => grad(cubic)(x).sum())

fn gradients_in_loop(x) {
    let s = 0
    for _ in range(2) { s += grad(cubic)(x).sum() }
    s
}
show(gradients_in_loop)

# Each step has a log of its own, and a gradient whose value is not used still loads in time.
save("y.npy", ones(2))
for _ in range(2) { print(grad(in_loop)(ones(2))) }

fn numbers_at_run_time_paths(x) {
    for i in range(4) {
        let path = f"rate{i % 2}.safetensors"
        let rate = load(path, like={rate: 0.0}).rate
        x = x * rate
        save(path, {rate: rate + 2})
    }
    x.sum()
}
for i in range(2) { save(f"rate{i}.safetensors", {rate: i + 1.0}) }
show(numbers_at_run_time_paths)

fn sizes_found_at_run_time(x) {
    let s = 0
    for i in range(3) {
        save("rows.npy", ones(i + 1, 2))
        s += (x * load("rows.npy")).sum()
    }
    s
}
show(sizes_found_at_run_time)

fn asking_whether_it_exists(x) {
    for _ in range(3) {
        x = if exists("mark.npy") { x * 2 } else { x * 5 }
        save("mark.npy", ones(1))
    }
    x.sum()
}
show(asking_whether_it_exists)
