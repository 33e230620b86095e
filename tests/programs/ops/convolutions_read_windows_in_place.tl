# report: 0 < peak <= 2 * MiB
# As a copy, the windows of the first iteration would take 6 MiB.
fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let images, weight = wave([3, 4, 70, 70]), wave([2, 4, 7, 7])
for n in range(2) {
    let part = images[n:, :, :60 + n]
    print(conv2d(part, weight, ones(2), padding=3).relu().flatten(1)[-1, -3:])
}
