"""The experiments on still images: the paper's baseline, and MA-DNN with its peers."""
