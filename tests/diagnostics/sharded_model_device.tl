let model = {a: ones(1).to(cuda(0)), b: ones(1).to(cuda(1))}
print(model.device)
