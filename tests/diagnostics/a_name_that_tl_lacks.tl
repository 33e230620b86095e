print(polygamma(1, ones(2)))
