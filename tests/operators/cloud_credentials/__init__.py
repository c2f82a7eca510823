"""Tests of the cloud-credentials operator."""
