# The loop may have no iterations, and then the bad index must not be reported.
let table, ids = ones(4), tensor([9])
let total = tensor(0.0)
for _ in range(int(ids[0]) - 9) { total += table[ids].sum() }
print(total)
