let x = load("species.csv")
