"""SQLite: the connection, its migrations, and one module for each group of tables."""
