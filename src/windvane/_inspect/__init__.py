"""How a running process is doing, for Prometheus, for probes and for people."""
