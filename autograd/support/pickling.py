"""Pickling and copying graphs."""

import sys

from autograd.support import micrograd, scopes

# Pickles written by release 0.1 name these two modules by the paths that they had in it.
sys.modules["autograd.scopes"], sys.modules["autograd.micrograd"] = scopes, micrograd
