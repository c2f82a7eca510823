"""Command lines and environment variables, read into typed options."""
