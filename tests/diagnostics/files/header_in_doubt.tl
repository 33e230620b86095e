let x = load("numbered.csv")
