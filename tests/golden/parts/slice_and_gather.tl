# Contiguous rows are uploaded from where they are. Shuffled ones are gathered into staging.
@cpu let data = sin(arange(32)).reshape(8, 4)
@cpu let order = tensor([3, 1, 7, 5, 0, 2, 4, 6])
@cuda let total = zeros(2, 4)
for i in range(4) {
    let picked = data.reshape(4, 2, 4)[i]
    let gathered = data[order.reshape(4, 2)[i]]
    @cuda let total = total + picked * gathered
}
print(total)
