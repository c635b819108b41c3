"""What pydpl's arrays do by first bringing their elements to the host."""

from typing import Any

from ..memory.buffer import NDArray


class HostCopies:
    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        raise NotImplementedError

    def tolist(self) -> Any:
        return self.__array__().tolist()

    def __eq__(self, other: object) -> Any:
        """Compare on the host, element by element, as a NumPy array would."""
        return self.__array__() == other

    def __ne__(self, other: object) -> Any:
        return self.__array__() != other

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> Any:
        raise TypeError(
            f"A dpl.{type(self).__name__} cannot be pickled or copied this way. Use np.asarray or dpl.copy."
        )
