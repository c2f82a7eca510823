"""The stable built-in kinds of Kubernetes, a module for each group and version. Generated: do not edit."""
