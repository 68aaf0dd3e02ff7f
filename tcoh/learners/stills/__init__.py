"""Semi-supervised training on still images: MA-DNN and the methods that it is compared with."""
