fn loss(w, training=false) => dropout(w, 0.5, training).sum()
print(value_and_grad(loss)(ones(3), traning=true))
