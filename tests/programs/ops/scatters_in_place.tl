# report: peak < 6 * MiB
let table = zeros(4, 1024, 256)
for step in range(5) { table[:, tensor([3, 900]) + step] += 1 }
print(table[3, 2:9, 255])
