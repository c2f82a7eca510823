"""The ports that an operator opens."""
