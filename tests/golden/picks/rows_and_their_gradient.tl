# The gather and the scatter of its gradient move to the CPU.
@cpu let table = zeros(100000, 8)
@cuda fn loss(table) => table[arange(4)].square().sum()
save("g.npy", grad(loss)(table))
