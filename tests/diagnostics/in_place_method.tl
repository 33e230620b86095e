let x = ones(3)
x.clamp_(min=0)
