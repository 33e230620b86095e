print("started")
let x = load("absent" + ".npy")
