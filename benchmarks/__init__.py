"""Measures windvane beside its peers. docs/performance.md has the method."""
