# A 0-d tensor serves as a number, so `max` and `min` wrap nothing. A key is in a record if it can be read.
print(min(tensor(5, dtype=u8), -1), max(300, tensor(1, dtype=u8)), max(tensor(-4, dtype=i32), 0).dtype)
print("h.0.w" in {h: [{w: 1}]}, "h.1.w" in {h: [{w: 1}]})
