"""The checks of check_server.py, a module for each protocol. Importing one adds to client.CHECKS."""
