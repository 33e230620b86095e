save("state.safetensors", {weight: ones(2)})
print(load("state.safetensors").wieght)
