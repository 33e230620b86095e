let params = [ones(2), ones(3)]
for p in params { p -= 0.5 }
print(params)
