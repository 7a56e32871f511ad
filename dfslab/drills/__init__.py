"""Drills: short scripts that break a temporary cluster, narrate it, and check what follows."""
