let x = torch.zeros(3)
