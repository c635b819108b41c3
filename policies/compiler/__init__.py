"""Python functions to typed IR, and from there to LLVM or C. docs/architecture.md has the overview."""
