"""How the NameNodes agree on one edit log, and on who is active."""
