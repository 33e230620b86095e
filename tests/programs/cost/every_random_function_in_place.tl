# Each result takes 1 MiB, and is stored because a loop reads it. Making it needs nothing more.
# report: peak <= 1126 * KiB
fn spread(x) {
    let total = tensor(0.0)
    for i in range(100) { total += x.flatten()[i * 1000].float().abs() }
    total.item() > 0
}
print(spread(rand(2 ** 19, dtype=f16)))
print(spread(rand(2 ** 17, dtype=f64)))
print(spread(randn(512, 512) * 0.02))
print(spread(randn(2 ** 17, dtype=f64)))
print(spread(randint(200, [2 ** 20], dtype=u8)))
print(spread(dropout(ones(2 ** 18), 0.5)))
# These are read through a broadcast and a gather.
print(spread((rand(2 ** 19, 1, dtype=bf16) * ones(3)).amax()[none].expand(100000)))
print(randint(9, [2 ** 17])[tensor([5, 7])].sum() < 18)
