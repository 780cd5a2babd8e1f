"""An abstract interpreter of Python and autograd, and the events that it records."""
