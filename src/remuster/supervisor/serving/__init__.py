"""The socket, who is calling, and the requests about an agent's life."""
