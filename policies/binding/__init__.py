"""The only way to a kernel: checks a job's operands, brings them within its queue's reach, and delivers results."""

from .bind import copy_by_route, deliver, fetched, require_writable, run, unreachable
from .staging import copied_to, snapshot

__all__ = ["copied_to", "copy_by_route", "deliver", "fetched", "require_writable", "run", "snapshot", "unreachable"]
