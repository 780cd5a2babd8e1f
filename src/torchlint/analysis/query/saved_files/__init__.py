"""What a project saves, and which of its loads read it.

A save and its load are seldom in one program, so no run of the interpreter meets both. These
modules follow values through the IR instead: by variables, arguments and results, across files.
"""
