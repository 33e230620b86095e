let count = 0
fn bump() { count += 1 }
bump()
