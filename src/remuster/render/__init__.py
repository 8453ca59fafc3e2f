"""Results as text. A command prints it, and for a quick `status` the supervisor makes it."""
