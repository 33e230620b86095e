let words = lines("words.txt")
print(stack([utf8(word) for word in words])) # fails: one shape
