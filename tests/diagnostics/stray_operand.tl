let a, b = ones(2), ones(2)
let c = a
    - b
print(c)
