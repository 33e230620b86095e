# 8 MiB of random numbers, and a few of them picked by a mask, need little more than 8 MiB.
# report: peak <= 14 * MiB
let x = randn(2 ** 22, dtype=bf16)
print(len(x[x > 4]) < 1000)
