"""Integer arithmetic that every layer needs for cutting work into pieces."""


def divide_up(count: int, divisor: int) -> int:
    return -(-count // divisor)
