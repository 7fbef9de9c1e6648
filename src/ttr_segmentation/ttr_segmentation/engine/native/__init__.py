"""A whole pass in one call of compiled code, on any processor that LLVM knows.

Through torch, a pass over two tiles costs a third of a dense one, nearly all of it in setting up
a hundred small layers.
"""
