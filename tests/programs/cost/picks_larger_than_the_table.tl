# The table fits and its picked rows do not, so the table travels.
# flags: --gpu-memory 20K
@cpu let table = arange(4096.0).reshape(64, 64)
print(@cuda { table[arange(500) % 64].amax(1).sum() })
