print(_kind(1))
