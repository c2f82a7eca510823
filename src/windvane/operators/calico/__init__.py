"""Keeps the etcd of an etcd-backed Calico in step with Kubernetes. It offers a command line and no Python names."""
