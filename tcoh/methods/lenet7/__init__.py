"""How LeNet7 learns. docs/lenet7.md describes it."""
