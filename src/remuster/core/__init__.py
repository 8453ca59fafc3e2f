"""Rules and types. Nothing here does I/O: time, processes and files are passed in."""
