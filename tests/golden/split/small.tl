# A launch for each box would cost more than the copy.
let x = arange(100.0).sin()
print(x + roll(x, 1))
