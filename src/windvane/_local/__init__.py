"""A control plane on this machine: real servers, and an administrator's hands on them."""
