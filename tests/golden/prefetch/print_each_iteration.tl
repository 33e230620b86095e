@cpu let data = sin(arange(40)).reshape(10, 4)
@cuda for batch in batches(data, 4) { print(batch.sum()) }
