"""Duties that look at processes, panes and the CLIs' files. None of them starts or ends anything."""
