"""Objects kept in memory, and who has read them."""
