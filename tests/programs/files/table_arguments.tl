# Each argument settles a question that the table leaves open.
print(load("numbered.csv", header=true), load("numbered.csv", header=false).shape)
print(load("legacy.csv", columns=["größe", -1], decimal=",", encoding="windows-1252"))
# The type of a saved table follows them too.
save("saved.csv", arange(6).reshape(3, 2) + 20240131)
print(load("saved.csv", columns=[1], header=true, dtype=i64))
