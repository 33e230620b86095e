print(multinomial(tensor([0.5, -0.5, 1.0]), 1))   # fails: probabilities negative
