let x = tensor([-15, 0, -3, 7], dtype=i8)
print(x.cummax(0).values, x.cummin(0).values, x.to(u8).cummax(0).values)
