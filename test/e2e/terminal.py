"""Types at `carrelfs run` through an interactive shell on a new terminal."""

import os
import pty
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

INSIDE = """
import errno, fcntl, select, termios
try:
    fcntl.ioctl(0, termios.TIOCSTI, b" ")
except OSError as error:
    print("typing:" + errno.errorcode[error.errno])
try:
    while True:
        print("ask:", end="")
        # Python does not notice a signal that comes just before a call that blocks.
        while not select.select([0], [], [], 0.1)[0]:
            pass
        print("got:" + input())
except KeyboardInterrupt:
    raise SystemExit(42)
"""


def expect(terminal: int, typed: str, wanted: str) -> None:
    os.write(terminal, typed.encode())
    seen = b""
    while wanted.encode() not in seen:
        if not select.select([terminal], [], [], 60)[0]:
            sys.exit(f"typed {typed!r} and wanted {wanted!r}, but saw {seen!r}")
        seen += os.read(terminal, 1)


def await_stop() -> None:
    """The prompt can come first, and until the command has stopped it could read what is typed."""
    for _ in range(600):
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if "(python3) T" in (process / "stat").read_text() and (process / "cwd").samefile(
                    "."
                ):
                    return
        time.sleep(0.1)
    sys.exit("Ctrl-Z did not stop the command")


def main() -> None:
    with open("inside.py", "w") as file:
        file.write(INSIDE)
    shell, terminal = pty.fork()
    if shell == 0:
        os.environ.update(PS1="prompt>", HISTFILE="/dev/null")
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        os.execvp("bash", ["bash", "--norc", "-i"])
    for pipe in ("", " | cat"):
        expect(terminal, "", "prompt>")
        command = f"set -o pipefail; carrelfs run alice -- /usr/bin/python3 -u inside.py{pipe}\n"
        expect(terminal, command, "typing:EPERM")
        expect(terminal, "one\n", "got:one\r\nask:")
        expect(terminal, "\x1a", "prompt>")
        await_stop()
        expect(terminal, "fg\n", "inside.py")
        expect(terminal, "two\n", "got:two\r\nask:")
        expect(terminal, "\x03", "prompt>")
        expect(terminal, "echo status:$?\n", "status:42")
    os.write(terminal, b"exit\n")
    os.waitpid(shell, 0)


if __name__ == "__main__":
    main()
