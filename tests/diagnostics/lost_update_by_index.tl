fn step(params) {
    for i in range(len(params)) { params[i] -= 0.1 }
}
step([ones(2)])
