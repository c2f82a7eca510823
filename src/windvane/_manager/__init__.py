"""What an operator declares, and the order in which it starts and stops."""
