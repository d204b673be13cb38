"""Made-up kernels that resemble AMD's in size, names and compressibility. They are seeded.

AMD's are variants of a few assembly programs, so each repeats itself and shares much with the
others. Here a family has one program, and a kernel is that program with some operands changed.
"""

import random
from collections.abc import Iterator
from functools import cache

import miopen
from mounting import KERNELS
from stores import ARCH

# Part of the name of the inputs' directory. Raise it with any change to what is generated.
VERSION = 2
DIRECTIONS = ["fwd", "bwd", "wrw"]
PRECISIONS = ["fp16", "fp32"]
ARGS = [f" -Wa,-defsym,METADATA_LAYOUT_VERSION=5 -Wa,-defsym,coherent_store={n % 2}"
        f" -Wa,-defsym,atomics_by_compare={n // 2} -mcpu={ARCH}" for n in range(4)]
# One kernel in this many is a large one, as compiled C++ templates are.
LARGE_EVERY = 160
LARGE_BYTES = 411_000
# The share of a program that is new instructions, not a repeat of earlier ones.
NOVELTY = 0.13
# Bytes of program for each changed operand.
BYTES_PER_CHANGE = {False: 26, True: 130}


@cache
def program(family: str) -> bytes:
    """A sample code object, then runs of new instructions and repeats of earlier runs."""
    rng = random.Random(family)
    opcodes = [rng.randbytes(2) for _ in range(24)]
    code = bytearray(rng.randbytes(256))
    while len(code) < LARGE_BYTES:
        if rng.random() < NOVELTY * min(1, 12_000 / len(code)):
            for _ in range(rng.randint(2, 8)):
                code += bytes([rng.randrange(64), rng.randrange(8)]) + rng.choice(opcodes)
        else:
            start = len(code) - 4 * rng.randint(24, min(len(code) // 4, 2000))
            code += code[start:start + 4 * rng.randint(4, 24)]
    return bytes(code)


def source_name(rng: random.Random, family: str) -> str:
    def shape(rank: int, *sides: int) -> str:
        return "x".join(str(rng.choice(sides)) for _ in range(rank))

    tiles = "".join(f"_{operand}{shape(4, 1, 2, 4, 8)}_{shape(4, 1, 4, 16, 64)}"
                    for operand in ("ta", "tb"))
    return (f"igemm_{family}_bx0_ex{rng.randrange(2)}_bt{shape(3, 32, 64, 128)}"
            f"_wt{shape(3, 8, 16, 32)}_ws{shape(2, 1, 2)}_wr{shape(2, 1, 2)}{tiles}"
            f"{rng.choice(['', '_pta', '_gkgs'])}.s")


def kernels(count: int) -> Iterator[miopen.Kernel]:
    """No two have the same name or the same bytes."""
    rng = random.Random(VERSION)
    sample = (KERNELS / ARCH / "naive_conv.co").read_bytes()
    names: set[str] = set()
    while len(names) < count:
        family = f"{rng.choice(DIRECTIONS)}_gtcx3_nhwc_{rng.choice(PRECISIONS)}"
        name = source_name(rng, family)
        if name in names:
            continue
        names.add(name)
        large = len(names) % LARGE_EVERY == 0
        size = LARGE_BYTES if large else 10_800 + round(rng.lognormvariate(8.3, 0.8))
        code = bytearray(program(family)[:size - len(sample)])
        changes = len(code) // BYTES_PER_CHANGE[large]
        for place, operand in zip(rng.choices(range(0, len(code), 4), k=changes),
                                  rng.randbytes(changes)):
            code[place] = operand
        yield miopen.Kernel(f"{name}.o", rng.choice(ARGS), sample + code + name.encode())
