"""The rows that only the GPU's benchmark has. Their weights are made up, and their peers need only PyTorch."""
