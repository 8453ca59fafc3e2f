"""The machine: processes, tmux, git, files. Calls here block, and each has a time limit."""
