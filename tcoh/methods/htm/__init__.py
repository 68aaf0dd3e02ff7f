"""How an HTM learns: its pre-training, and HSR. docs/htm.md describes both."""
