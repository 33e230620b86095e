# These values never change between releases. Calls are numbered from 0.
print(rand(6), rand(2))
seed(12345678901)
print(rand(3))
