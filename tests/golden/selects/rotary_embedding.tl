# The first concatenation becomes a select. The others have unequal parts, or are on the CPU.
@cuda let x = rand(4, 8)
let rotated = cat([-x[:, 4:], x[:, :4]], 1)
let uneven = cat([x[:, 5:], x[:, :5]], 1)
@cpu let on_cpu = cat([arange(3), arange(3)])
save("parts.npz", {rotated, uneven, on_cpu})
