"""Errors, files, devices, random streams and other tools that know nothing of learning."""
