print(load("with_text.npz").labels)  # fails: `labels` <U3
