"""A long run of an example operator under faults, and the checks on it. See docs/reliability.md."""
