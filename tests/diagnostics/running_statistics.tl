let x = ones(8, 2)
print(batch_norm(x, zeros(2), ones(2), training=true))
