"""The `radseek` command. It parses the arguments, calls the library and reports errors."""

import io
import os
import sys
from collections.abc import Sequence

from radseek.cli.parser import build_parser
from radseek.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with `arguments`, or with `sys.argv`, and return its exit status."""
    args = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may be in any script
    for option in ("workers", "dask"):  # through the environment, which notebooks' kernels inherit
        if value := getattr(args, option, None):
            os.environ[f"RADSEEK_{option.upper()}"] = value
    try:
        return int(args.run(args))
    except InputError as error:
        message = str(error)
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        message = f"{cause}. Check the path, its permissions and the free space."
    except MemoryError:
        message = "There is not enough memory: free some, or use fewer images."
    except KeyboardInterrupt:
        print("radseek: interrupted. Run the same command to resume.", file=sys.stderr)
        return 130
    print("radseek:", " ".join(message.splitlines()), file=sys.stderr)
    return 1
