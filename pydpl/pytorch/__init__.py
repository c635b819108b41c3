"""Calls that PyTorch differentiates, traces or captures. Nothing imports this until such a call is made.

calls.py turns a call into a *recipe* and some tensors and numbers, which are the arguments of the PyTorch operator in
operators.py. That runs the recipe's kernels (kernels.py) on the current stream (streams.py). Its backward pass is
another operator, which backward.py arranges and gradients.py compiles. tracing.py is the way in from `torch.compile`.
"""
