"""The rule of writes, tried on generated kinds against a real API server.

When a write returns, the stored object is what the caller described, and nothing that the model does not show has
changed. `oracle` says what that is in plain JSON, and imports nothing of windvane.
"""
