"""What the operators that call a cloud have in common. It is no part of the public API."""
