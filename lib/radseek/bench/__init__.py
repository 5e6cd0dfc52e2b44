"""The bench: a user interface that searches and labels an archive, in a browser or a notebook.

A request from the page (`static/`) reaches `protocol.py` through `server.py` or the widget in
`bench.py`. It runs one of `actions/` on the window's `Session`. `view_model.py` builds the reply.
"""
