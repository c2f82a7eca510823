"""Antrea's multi-cluster controller: shares Services, gateways and network policies within a ClusterSet."""
