"""The paper's experiment: a labelled batch, and then unlabelled ones in many orders."""
