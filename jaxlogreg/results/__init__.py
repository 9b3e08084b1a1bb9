"""A fitted model, its scores, and how results show themselves."""
