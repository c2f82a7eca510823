"""Runs images that were built from the real Dockerfiles on a kubelet. `make e2e ARGS=--help` says how."""
