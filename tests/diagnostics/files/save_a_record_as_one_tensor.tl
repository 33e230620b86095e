save("state.npy", {w: ones(2)})
