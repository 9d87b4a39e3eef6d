"""The start of the `hazemap` command."""

import signal

from hazemap_service.signals import stoppable


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback while the interpreter shuts down
    with stoppable():
        from hazemap_service.cli import run_command  # loading takes long enough to be interrupted

        run_command()


if __name__ == "__main__":
    main()
