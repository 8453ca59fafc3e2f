"""`remuster demo`: a small fleet of stand-in agents under the real supervisor, in a folder of its own."""
