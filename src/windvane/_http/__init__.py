"""An HTTP/1.1 client. It knows nothing of Kubernetes."""
