# report: up_bytes == 0 and down_bytes == 24 and syncs == 1
@cpu let here = ones(100)
@cuda let there = [ones(2), zeros(4)]
@cuda { save("all.safetensors", {here, there, step: 1}) }
save("copy.npy", load("big_endian.npy"))
print("saved")
