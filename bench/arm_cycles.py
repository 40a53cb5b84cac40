"""Estimates the cycles of one inference on an Arm core, and shows which of our functions take them.

QEMU counts how often each basic block runs. llvm-mca then times each block as a loop of its own, on its model of the
core's pipeline. So instructions are exact, but cycles leave out cache misses and mispredicted branches.
"""

from __future__ import annotations

import argparse
import bisect
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUNTIME = Path(os.environ.get("OMFORGE_ARM_RUNTIME", HERE.parent / "build-aarch64/runtime-lite/libomforge_runtime.so"))
GUEST = Path(os.environ.get("OMFORGE_ARM_GUEST", HERE.parent / "build-aarch64/guest"))
LOOPS = 20  # Enough for a block's start-up to stop counting.
UNTIMED_SHARE = 0.005  # Of the instructions, in the rarest blocks. They are charged the average of the others.


@dataclass(frozen=True)
class Core:
    qemu: str
    llvm: str
    part_number: int


# QEMU 7 has no A55 and no A710, and LLVM 19 times the large cores best as their server twins.
CORES = {
    "A53": Core(qemu="cortex-a53", llvm="cortex-a53", part_number=0xD03),
    "A55": Core(qemu="cortex-a76", llvm="cortex-a55", part_number=0xD05),
    "A76": Core(qemu="cortex-a76", llvm="neoverse-n1", part_number=0xD0B),
    "A710": Core(qemu="max,sve=off,sme=off", llvm="neoverse-n2", part_number=0xD47),
}


@dataclass(frozen=True)
class Block:
    address: int  # Counted from omf_version, so that the library's symbols can be found.
    runs: int
    words: tuple[str, ...]

    @property
    def instructions(self) -> int:
        return self.runs * len(self.words)


@dataclass(frozen=True)
class Estimate:
    instructions: int
    cycles: float
    block_cycles: dict[Block, float]  # For all the runs of each.


def output_of(*command: object, stdin: str = "", folder: Path | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{words[0]} failed: {done.stderr}")
    return done.stdout


def install_guest() -> None:
    """Puts Debian's Python for Arm into GUEST, with the peers."""
    if (GUEST / "site").exists():
        return
    GUEST.mkdir(parents=True, exist_ok=True)
    packages = ["python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib", "libexpat1", "libffi8", "zlib1g"]
    output_of("apt-get", "download", *(f"{package}:arm64" for package in packages), folder=GUEST)
    for archive in GUEST.glob("*.deb"):
        output_of("dpkg-deb", "--extract", archive, GUEST)
    wheels_for = ["--python-version=3.11", *(f"--platform=manylinux_2_{glibc}_aarch64" for glibc in range(17, 37))]
    pip = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", *wheels_for]
    output_of(*pip, "--target", GUEST / "site", "numpy", "onnxruntime", "ai-edge-litert")


def count_blocks(core: Core, files: list[Path]) -> list[list[Block]]:
    """Per file, the blocks of one inference."""
    install_guest()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        plugin, profile = root / "plugin.so", root / "profile"
        output_of("cc", "-O2", "-fPIC", "-shared", HERE / "emulation/block_profile.c", "-o", plugin)

        # The peers read this to choose between their kernels for in-order and out-of-order cores.
        identity = {"implementer": "0x41", "architecture": 8, "variant": "0x1", "part": hex(core.part_number)}
        entry = "".join(f"CPU {key}\t: {value}\n" for key, value in {**identity, "revision": 0}.items())
        (root / "proc").mkdir()
        (root / "proc/cpuinfo").write_text("".join(f"processor\t: {n}\n{entry}\n" for n in range(os.cpu_count() or 1)))

        libraries = ":".join(str(GUEST / prefix / "aarch64-linux-gnu") for prefix in ("lib", "usr/lib"))
        environment = f"LD_LIBRARY_PATH={libraries},PYTHONPATH={GUEST / 'site'},OPENBLAS_NUM_THREADS=1"
        qemu = ["qemu-aarch64", "-cpu", core.qemu, "-L", root, "-plugin", f"{plugin},to={profile}", "-E", environment]
        guest = [GUEST / "usr/bin/python3.11", HERE / "emulation/guest.py", RUNTIME.resolve(), *files]
        origin = int(output_of(*qemu, "-U", "OPENBLAS_CORETYPE", *guest))
        inferences = profile.read_text().splitlines()[1::2]  # The other lines hold loading and warming up.

    def parse(text: str) -> Block:
        address, runs, words = text.split(":")
        return Block(int(address, 16) - origin, int(runs, 16), tuple(words.split(",")))

    return [[parse(text) for text in line.split()] for line in inferences]


def disassemble(blocks: list[Block]) -> list[list[str]]:
    """Spells the blocks so that llvm-mca takes them for every core."""
    code = b"".join(int(word, 16).to_bytes(4, "little") for block in blocks for word in block.words)
    listing = output_of("llvm-mc-19", "-triple=aarch64", "-mattr=+all", "-disassemble", stdin=" ".join(map(hex, code)))
    listing = re.sub(r"\tbl(r?)\t", r"\tb\1\t", listing)  # It cannot see into a call, and would guess 100 cycles.
    listing = re.sub(r"\t(auti|paci|bti|cas|swp|ldadd|ldapr|dmb|mrs|msr).*", "\tnop", listing)  # Older cores lack some.
    lines = (line for line in listing.splitlines() if not line.lstrip().startswith("."))
    return [[next(lines) for _ in block.words] for block in blocks]


def time_blocks(core: Core, blocks: list[Block]) -> Estimate:
    instructions = sum(block.instructions for block in blocks)
    timed = sorted(blocks, key=lambda block: block.instructions, reverse=True)
    untimed = 0
    while untimed + timed[-1].instructions < UNTIMED_SHARE * instructions:
        untimed += timed.pop().instructions

    regions = "".join("\n".join(["# LLVM-MCA-BEGIN", *lines, "# LLVM-MCA-END\n"]) for lines in disassemble(timed))
    options = [f"-mcpu={core.llvm}", f"-iterations={LOOPS}", "-all-views=false", "-summary-view", "-json"]
    report = json.loads(output_of("llvm-mca-19", "-mtriple=aarch64", *options, stdin=regions))
    totals = (region["SummaryView"]["TotalCycles"] for region in report["CodeRegions"])
    cycles = {block: block.runs * total / LOOPS for block, total in zip(timed, totals, strict=True)}
    return Estimate(instructions, sum(cycles.values()) * instructions / (instructions - untimed), cycles)


def estimate(core: Core, files: list[Path]) -> list[Estimate]:
    return [time_blocks(core, blocks) for blocks in count_blocks(core, files)]


def cycles_by_function(cost: Estimate) -> Counter[str]:
    listing = output_of("aarch64-linux-gnu-nm", "--demangle", "--numeric-sort", "--defined-only", RUNTIME)
    symbols = [(int(address, 16), name) for address, _, name in (line.split(" ", 2) for line in listing.splitlines())]
    origin = next(address for address, name in symbols if name == "omf_version")
    starts = [address - origin for address, _ in symbols]
    functions: Counter[str] = Counter()
    for block, cycles in cost.block_cycles.items():
        inside = starts[0] <= block.address < starts[-1]
        name = symbols[bisect.bisect(starts, block.address) - 1][1] if inside else "other libraries"
        functions[re.sub(r"^void |(omf|simd|\(anonymous namespace\))::", "", name)] += round(cycles)
    return functions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("core", choices=CORES)
    parser.add_argument("files", nargs="+", type=Path, help=".omf, .tflite, or .onnx with a sample in FILE.npz")
    parser.add_argument("--functions", type=int, default=8, help="how many to show for a container")
    args = parser.parse_args()
    for file, cost in zip(args.files, estimate(CORES[args.core], args.files), strict=True):
        print(f"{file}: {cost.instructions / 1e6:.2f} M instructions, {cost.cycles / 1e6:.2f} M cycles")
        if file.suffix == ".omf":
            for name, cycles in cycles_by_function(cost).most_common(args.functions):
                print(f"{cycles / cost.cycles:8.1%}  {name[:100]}")


if __name__ == "__main__":
    main()
