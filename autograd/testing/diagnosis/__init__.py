"""Stage 3: say where a wrong answer goes wrong, and why. Start at explain.py."""
