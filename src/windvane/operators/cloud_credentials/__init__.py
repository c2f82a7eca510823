"""Fills Secrets with the cloud credentials that CredentialsRequests ask for."""
