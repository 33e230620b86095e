save("state.safetensors", {w: ones(2), about: {name: "net"}})
