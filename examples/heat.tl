# Heat spreads from one hot edge of a metal plate until nothing changes any more.
# The plate starts on the CPU and the work is done on the GPU; tl plans the copies. With no GPU, the CPU does it all.
let size = arg("size", 48)

@cpu let plate = zeros(size, size)
plate[0] = 100

@cuda fn settle(u: f32[n, n], tolerance) {
    let steps, change = 0, inf
    while change > tolerance {
        let before = u
        # The host waits for the GPU only to test `change`, so it does that once in 100 steps.
        for _ in range(100) {
            u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        }
        steps += 100
        change = (u - before).abs().max().item()
    }
    u, steps
}

let settled, steps = settle(plate, 0.05)
print(f"settled after {steps} steps, at {settled.mean():.2f} degrees on average")

let shades = list(" .:-=+*#%@")
@cpu let picture = (settled[::size // 12] / 10.01).long()
for row in picture {
    for shade in row {
        print(shades[shade], end="")
    }
    print()
}
