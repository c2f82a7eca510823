"""Queues and the controllers that work through them."""
