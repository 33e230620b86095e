save("days.csv", tensor([20240131]))
print(load("days.csv"))  # fails: 20240131
