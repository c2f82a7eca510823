"""`windvane diff` and `windvane explore`: both run the real operator on a local control plane, and compare states."""
