print(mse_loss(ones(2), ones(2), reduction="average"))
