save("picture.png", zeros(3, 8, 8))
