"""Shells that run the real cores in virtual time, in the place of the daemons' and the client's."""
