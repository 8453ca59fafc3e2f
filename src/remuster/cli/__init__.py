"""The command line: thin commands over the client. A command's module is imported only when it runs."""
