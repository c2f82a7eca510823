"""Deployable objects, derived from what an operator declares."""
