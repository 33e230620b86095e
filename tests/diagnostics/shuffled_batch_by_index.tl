let loader = batches(arange(6), 2, shuffle=true)
print(loader[0])
