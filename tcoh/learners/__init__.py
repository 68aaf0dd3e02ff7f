"""Update rules. A learner moves a model toward desired outputs, and knows no strategy."""
