save("state.safetensors", {"a.b": 1, a: {b: 2}})
