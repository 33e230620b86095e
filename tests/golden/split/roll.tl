# The rolled operand is read in place, in two boxes.
let x = arange(100_000.0).sin()
print((x + roll(x, 1)).sum(), x[5])
