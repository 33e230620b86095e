print(load("big_endian.npy", like=zeros(2)))   # fails: big_endian.npy like [3] f32[2]
