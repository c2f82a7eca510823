"""Errors, time, supervision, logs and metrics: what every other layer stands on."""
