# The table fits and its picked rows do not, so the table travels.
# flags: --gpu-memory 20K
let width = int(tensor(64, device=cpu))
@cpu let table = arange(64 * width).float().reshape(64, width)
print(@cuda { table[arange(500) % 64].amax() })
