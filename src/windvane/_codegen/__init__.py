"""Models written from OpenAPI schemas: the built-in kinds from an API server, and anyone's from their CRDs."""
