"""The only way to a kernel: checks a job's operands, brings them within its queue's reach, and delivers results."""

from .bind import copy_by_route, deliver, run, unreachable

__all__ = ["copy_by_route", "deliver", "run", "unreachable"]
