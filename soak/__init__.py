"""A long run of an example operator under faults, and the checks on it. See README.md."""
