# flags: --device cpu
# schedules: 3
# report: syncs == 2 + 1 + 3
@cuda let x = ones(4)
@cpu let last, kept = zeros(4), zeros(4)
for i in range(10) {
    x = x * 2
    let seen = x.sum().cpu()
    if i % 5 == 0 { print(seen) }
    if i == 3 { kept = (x + 1).cpu() }
    last = x.cpu()
}
print(last, kept)

# Each iteration prints what the one before it downloaded.
@cpu let earlier = tensor(0.0)
for _ in range(3) {
    x = x + 1
    print(earlier)
    earlier = x.sum().cpu()
}
