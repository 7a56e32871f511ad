"""Chaos: real clients work on a real cluster while it is attacked, and a model checks every answer.

The attacks stay within what minidfs promises to survive, so any loss is a bug. A seed fixes what
each client and the attacker choose. How their choices interleave is up to the machine.
"""
