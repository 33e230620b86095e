let step = int(ones(1).sum())
print(load(f"step{step}.npy"))
