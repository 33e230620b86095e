# Beside 1 MiB of input and its mask, picking half needs the result and a 32-bit position for each of its elements.
# report: peak <= 2150 * KiB
let x = (arange(2 ** 18 + 77) % 1000).float()
let odd, total = x[x % 2 == 1], tensor(0.0)
for i in range(100) { total += odd[i * 1300 + 7] }
print(len(odd), total)
print(nonzero(x == 999)[-3:])
x[x == 5] = arange(263).float()
print(x[-300:].sum())
