# These values never change between releases. They were worked out from the recipes, apart from tl.
seed(7)
print(rand(2, dtype=f16), rand(2, dtype=bf16), int(rand(1, dtype=f64).item() * 2 ** 53))
print(randn(3), randn(2, dtype=f64), randint(-3, 4, [6]), randint(-2 ** 62 * 2, 2 ** 62 + 5, [2]), randperm(6))
print(dropout(ones(6), 0.5, training=false), dropout(ones(6), 0.25))
let weights = tensor([0.0, 1.0, 2.0, 0.0, 3.0])
print(multinomial(weights, 3), multinomial(weights, 1), multinomial(weights, 8, replacement=true))
