"""Types that stand in for arguments and results while `torch.compile` traces a call."""

from dataclasses import dataclass


@dataclass
class IntType:
    """An int that is no constant.

    In a result it is a sum of terms, or `None` if only the run can tell, which also goes for other numbers and for
    strings. Each term is a coefficient and its factors, which count the `IntType`s of the arguments.
    """

    terms: list[tuple[int, list[int]]] | None = None


@dataclass
class TensorType:
    dtype: str
    shape: list[int | IntType]
    gpu: int | None
