let tree = [1]
for _ in list(range(60)) { tree = [tree, tree] }
print(tree)
