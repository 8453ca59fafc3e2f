"""`remuster top`: the dashboard. It looks through the client, and changes nothing until a key asks for it."""
