let model = {encoder: {weight: ones(2), bias: ones(2)}}
print(model.encoder.weights)
