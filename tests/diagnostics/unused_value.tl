let model = {w: ones(2)}
model.cuda()
print(model.device)
