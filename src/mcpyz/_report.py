"""What `verify` found."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "fail", "advice", "skip"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


@dataclass(frozen=True)
class Report:
    checks: tuple[Check, ...]
    network_cut: bool

    @property
    def ok(self) -> bool:
        return all(check.status != "fail" for check in self.checks)


def verdict(name: str, faults: list[str], otherwise: str) -> Check:
    faults = list(dict.fromkeys(faults))
    more = [f"and {len(faults) - 10} more"] if len(faults) > 10 else []
    return Check(name, "fail", "; ".join(faults[:10] + more)) if faults else Check(name, "pass", otherwise)
