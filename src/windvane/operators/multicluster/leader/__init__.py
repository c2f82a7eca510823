"""The role that owns the common area, and merges what members export into what they import."""
