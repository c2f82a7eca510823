"""The `windvane` command."""
