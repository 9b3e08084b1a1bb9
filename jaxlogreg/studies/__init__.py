"""The public verbs. Each turns its settings into trials for one of the two engines."""
