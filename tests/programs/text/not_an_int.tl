print([f"{int(word)}" for word in lines("words.txt")]) # fails: `pear` not int
