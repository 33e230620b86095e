let weights = load("pytorch_model.bin")
