"""The role that exports from its own cluster to the common area, and imports from there."""
