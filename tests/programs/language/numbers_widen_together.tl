# What tensor a number becomes depends on other variables that widen too.
let total, decay = 0, 1
for reward in tensor([1, 0, 2]) { total = total + decay * reward; decay *= 0.9 }
let place, speed = 0, 0
for _ in range(3) { place = place + speed * tensor(0.1); speed = speed + ones(3) }
print(total, place)
