let found, i = [], 0
while i < 3 {
    found += [i]
    i += 1
}
print(found)
