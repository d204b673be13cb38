"""What the parts of `make bench` share: the options, the inputs and the ways to mount."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import report
from inputs import Inputs
from mounting import BUILD, Mount, mounted

CACHE_SIZE = 64 << 20
KDBFS, EXT4, SQUASHFUSE, MIOPEN = "kdbfs", "ext4", "squashfuse", "MIOpen"


@contextmanager
def scratch() -> Iterator[Path]:
    """On the build directory's filesystem, where the other inputs are."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as directory:
        yield Path(directory)


@dataclass(frozen=True)
class Session:
    inputs: Inputs
    driver: Path
    squashfuse: Path | None
    rounds: int
    # Every size that a target states is divided by this.
    shrink: int

    def scaled(self, size: int) -> int:
        return max(1, size // self.shrink)

    @contextmanager
    def mount(self, source: Path, userdb: Path | None = None) -> Iterator[Mount]:
        access = f"userdb={userdb},cu=304" if userdb else "ro"
        with mounted(source, f"{access},cache_size={CACHE_SIZE}", self.driver) as mount:
            yield mount

    def race(self, contenders: Mapping[str, Callable[[], float]],
             prepare: Callable[[], None] = lambda: None) -> dict[str, report.Timing]:
        present = {name: run for name, run in contenders.items()
                   if self.squashfuse or name != SQUASHFUSE}
        return report.interleave(present, self.rounds, prepare)
