"""Tools for those who change windvane."""
