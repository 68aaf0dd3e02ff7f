"""MA-DNN, and the methods for still images that it is compared with. docs/ma_dnn.md describes them."""
