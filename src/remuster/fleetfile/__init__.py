"""remuster.yaml: finding it, reading it, checking it and turning it into a `Fleet`."""
