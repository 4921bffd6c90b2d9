"""What the mistake is: the one change to backprop that gives the answer's numbers. See search.py."""
