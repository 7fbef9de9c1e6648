"""The `floodscout` command."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from floodscout.commands import (
    ask,
    bench,
    calibrate,
    convert,
    demo,
    doctor,
    evaluate,
    export,
    flood_map,
    ground,
    label,
    lineup,
    link,
    locate,
    pack,
    route,
    run,
    send,
    study,
    teach,
    track,
    train,
    train_task,
    tune,
    unpack,
)
from floodscout_core.errors import InputError
from floodscout_core.memory import keep_freed_memory, release_freed_memory

_COMMANDS = {
    "run": run,
    "demo": demo,
    "map": flood_map,
    "route": route,
    "ask": ask,
    "doctor": doctor,
    "track": track,
    "locate": locate,
    "convert": convert,
    "pack": pack,
    "unpack": unpack,
    "send": send,
    "ground": ground,
    "link": link,
    "train": train,
    "tune": tune,
    "label": label,
    "teach": teach,
    "train-task": train_task,
    "calibrate": calibrate,
    "eval": evaluate,
    "export": export,
    "lineup": lineup,
    "study": study,
    "bench": bench,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.endswith("expected one argument"):
            message += " (one that begins with a minus goes after =)"
        raise InputError(f"{message}: see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a road's name need not suit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="floodscout", description="Finds flood water in drone video.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").replace("%", "%%")  # argparse formats it
        module.add_arguments(commands.add_parser(name, help=summary, description=module.__doc__))
    try:
        arguments = parser.parse_args(argv)
        keep_freed_memory()
        _COMMANDS[arguments.command].execute(arguments)
        release_freed_memory()
    except InputError as error:
        return _fail(str(error))
    except BrokenPipeError:  # as into `head`. Python would complain again as it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(f"{error}: check the path, its permissions and the free space")
    except KeyboardInterrupt:
        _fail("interrupted")
        return 128 + signal.SIGINT
    return 0


def _fail(message: str) -> int:
    print("floodscout:", *message.splitlines(), file=sys.stderr)
    return 2
