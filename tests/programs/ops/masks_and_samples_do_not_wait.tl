# flags: --device cpu
# report: syncs == 1 and up_count == 0
@cuda let x = arange(8.0)
x[x > 2] = 0
x[x.argmax()] = 5
x += randn(8) * 0 + dropout(x, 0)
print(multinomial(relu(x - 3), 1))
