# Beyond the reference. A tone keeps its phase at any pair of rates, and the lengths round up.
fn tone(rate, count) => sin(arange(count, dtype=f64) * (2 * pi * 0.7 / rate))
for old, new in [[3, 2], [2, 3], [441, 160], [16, 48], [1001, 1000], [5, 5]] {
    let result = resample(stack([tone(old, 4001), zeros(4001, dtype=f64)]), old, new)
    let count = result.shape[1]
    print(count, (result[0] - tone(new, count))[count // 3:-count // 3].abs().max() < 1e-5, result[1].abs().max())
}
print(resample(ones(2, 0), 2, 1).shape, resample(ones(1, dtype=f16), 48000, 16000).shape)
save("loud.wav", {samples: tensor([[2.5, -3.0, 0.1]]), rate: 8000})
print(load("loud.wav"))
