"""exp, log, sin and their kin, in a form that lets LLVM vectorise the loops that call them."""

NAMES = ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "pow", "erf")
