"""Tests of the sandbox itself, and of the modules that it runs."""
