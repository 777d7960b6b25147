"""From a spec to a record, and from a record to a file."""
