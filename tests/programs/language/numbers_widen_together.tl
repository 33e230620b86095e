# What tensor a number becomes depends on other variables that widen too.
let total, decay = 0, 1
for reward in tensor([1, 0, 2]) { total = total + decay * reward; decay *= 0.9 }
let place, speed = 0, 0
for _ in range(3) { place = place + speed * tensor(0.1); speed = speed + ones(3) }
print(total, place)

# The tensor's size is worked out inside the loop, but is the same on every iteration.
for batch in batches(arange(10.0).reshape(5, 2), 3) {
    let sum, parts = 0, {both: 0}
    for k in range(3) { sum += batch[1:] * k; parts.both += batch[:len(batch) - 1][::2] }
    print(sum, parts)
}
