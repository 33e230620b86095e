print(load("table.npy", columns=["a"]))
