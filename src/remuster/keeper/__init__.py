"""The small programs that run beside each agent.

They start under `python -I -S`, once per agent or per hook call, so they import the standard library's C modules
and little else. They must keep working with a newer supervisor: add to their messages, and change nothing.
"""
