seed(7)
@cpu let here = [rand(33, 65), randn(1001), randint(0, 1000, [77]), randperm(300)]
seed(7)
@cuda let there = [rand(33, 65), randn(1001), randint(0, 1000, [77]), randperm(300)]
assert_close(here, there)
print(equal(here[0], there[0].cpu()), equal(here[3], there[3].cpu()))
