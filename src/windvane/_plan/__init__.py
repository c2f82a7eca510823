"""What an operator declared, as frozen values. Nothing here runs, so manifests can be printed from it."""
