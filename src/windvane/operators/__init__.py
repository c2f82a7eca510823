"""The bundled operators. They offer command lines, and no Python names."""
