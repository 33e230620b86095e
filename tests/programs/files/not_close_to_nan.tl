assert_close(tensor([9, 1.0]), tensor([0, nan]))   # fails: 2 worst [1] nan
