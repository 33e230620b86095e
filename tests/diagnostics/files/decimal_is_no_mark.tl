let x = load("species.csv", decimal=";")
