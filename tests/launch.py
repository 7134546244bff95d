"""Starts real ranks over gloo on loopback, with a time limit."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]
TIME_LIMIT_SECONDS = 500


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def started(arguments, **variables):
    """Run Python in its own process group, all of which is killed on leaving."""
    environment = {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "PYTHONPATH": str(ROOT),
        **{name: str(value) for name, value in variables.items()},
    }
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=environment,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        process.output = lambda: (log.seek(0), log.read())[1]
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def launch(module, *arguments, nodes=1, torchrun_ranks=0):
    """Run ``python -m module`` once for each node, and return what they printed.

    The module's own ``Trainer(devices=n, strategy="ddp")`` starts a node's other ranks, unless
    ``torchrun_ranks`` has torchrun start them. Nodes differ in their hash seed and cache folder.
    """
    port = free_port()
    command = ["-m", module, *arguments]
    if torchrun_ranks:
        torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={torchrun_ranks}"]
        command = [*torchrun, "--master-addr=127.0.0.1", f"--master-port={port}", *command]
    with ExitStack() as stack:
        processes = []
        for node in range(nodes):
            variables = {"MASTER_PORT": port, "NODE_RANK": node, "PYTHONHASHSEED": node + 1}
            if nodes > 1:
                variables["EVENFEED_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
            processes.append(stack.enter_context(started(command, **variables)))
        deadline = time.monotonic() + TIME_LIMIT_SECONDS
        while time.monotonic() < deadline:
            codes = [process.poll() for process in processes]
            if any(codes) or None not in codes:
                break
            time.sleep(0.1)
        output = "\n".join(process.output() for process in processes)
        assert codes == [0] * nodes, f"exit codes {codes}:\n{output[-6000:]}"
        return output
