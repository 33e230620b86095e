let x = load("species.csv", encoding="ansi")
