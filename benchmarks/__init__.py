"""Measures windvane beside its peers. benchmarks/README.md has the method."""
