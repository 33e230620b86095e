for i in range(3) { save(f"part{i}.npy", ones(2)) }
print(load("part1.npy"))
