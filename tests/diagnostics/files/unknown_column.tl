print(load("species.csv", columns=["width"]))
