# Random words are never stored. The samples are, in their own dtype, where a broadcast would repeat the work.
print(randn(8, 1, dtype=bf16) * tensor([1, 2], dtype=bf16))
