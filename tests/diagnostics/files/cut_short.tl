let w = load("cut_short.safetensors")
