"""One model for many processes: the server, and the client that `base_url` selects.

Nothing is imported here, because the client must work without the server's dependencies.
"""
