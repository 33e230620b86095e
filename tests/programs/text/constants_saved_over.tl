for path in glob("words.*") { save(path, "new") }
print(load("words.txt")) # fails: constants saved
