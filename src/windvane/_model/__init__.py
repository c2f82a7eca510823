"""Typed objects and the pure functions over them. Nothing here does I/O."""
