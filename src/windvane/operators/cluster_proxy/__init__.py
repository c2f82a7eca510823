"""The hub-side add-on manager of Open Cluster Management's cluster-proxy."""
