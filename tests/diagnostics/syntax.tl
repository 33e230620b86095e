print("started")
let x = zeros(2, 3]
