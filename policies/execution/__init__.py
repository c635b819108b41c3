"""Plans, their steps, the streams that run them, and the binding of operands to kernels."""
