"""What the supervisor holds: the fleet file, the roster, the environment and the journal."""
