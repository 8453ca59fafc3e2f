"""The requests that the supervisor answers and the results that they give, one module for each area.

On the socket, each is a line of JSON. The client sends `{"v": 1, "op": ..., ...}`. The supervisor sends any number of
`{"item": ...}`, and then `{"ok": ...}` or `{"error": {"code", "message"}}`. Results are also what `--json` prints, so
their fields are public: add, and never rename.
"""
