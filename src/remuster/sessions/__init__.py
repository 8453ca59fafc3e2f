"""The catalogue of this machine's conversations. It needs no fleet and no supervisor."""
