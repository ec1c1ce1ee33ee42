"""Prints the tables of docs/speed.md, in about twenty minutes on two idle cores. Each peer is optional."""

import argparse
import os
import platform
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import agents
import releases
from llvmlite.binding import get_host_cpu_name


def existing(text: str) -> Path:
    if not (path := Path(text).absolute()).exists():
        raise argparse.ArgumentTypeError(f"{path} does not exist")
    return path


def script(name: str, *arguments: object) -> None:
    subprocess.run([sys.executable, Path(__file__).with_name(name), *map(str, arguments)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bbrl", type=existing, help="the program BBRL-DDS of mcastron/BBRL")
    parser.add_argument("--guez", type=existing, help="the program brl of acguez/bamcp")
    parser.add_argument("--tabula-rl", type=existing, help="the folder src of iosband/TabulaRL, in Python 3")
    parser.add_argument("--rlberry", type=existing, help="a Python that imports rlberry_research")
    parser.add_argument("--release", type=existing, help="the folder src of an earlier release of brlbench")
    parser.add_argument("--rooms", type=existing, help="a folder with the packages toymeta and jax")
    peers = parser.parse_args()
    warnings.filterwarnings("ignore", "the search for")  # short runs are enough for times

    agents.header("The machine", ["CPU", "Cores", "Python", "Numba", "brlbench"], [])
    agents.row(
        get_host_cpu_name(), str(os.cpu_count()), platform.python_version(), *map(version, ("numba", "brlbench"))
    )
    agents.beside_bbrl(peers.bbrl)
    agents.beside_guez(peers.guez)
    agents.on_riverswim(peers.tabula_rl, peers.rlberry)
    agents.in_plain_python()
    if peers.release:
        releases.table(peers.release)
    # In processes of their own, since a child's peak memory starts at its parent's.
    script("sparse.py")
    script("exact.py")
    script("training.py", *(["--rooms", peers.rooms] if peers.rooms else []))
    print("\n## The workflow\n", flush=True)
    script("pipeline.py")


if __name__ == "__main__":
    main()
