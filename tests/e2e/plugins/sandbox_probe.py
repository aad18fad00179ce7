"""A function that tries operations on the files and processes of the test's own server.

Its input is JSON with the targets and the names of the operations. Its result maps each name to
"allowed" or "denied". No operation has a lasting effect when it is allowed."""
import ctypes
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

HARMLESS_SIGNAL = signal.SIGWINCH
F_SETOWN_EX, F_OWNER_PID, FIOSETOWN, PTRACE_SEIZE = 15, 1, 0x8901, 0x4206
RLIMIT_LOCKS = 10
libc = ctypes.CDLL(None, use_errno=True)


def check_result(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "libc")


def check_nonempty(content):
    if not content:
        raise OSError("empty")


def run_checked(*argv):
    if subprocess.run(argv, capture_output=True).returncode != 0:
        raise OSError("failed")


def open_and_close(path, flags):
    os.close(os.open(path, flags))


def rename_and_restore(path):
    os.rename(path, f"{path}.renamed")
    os.rename(f"{path}.renamed", path)


def create_and_delete(path):
    Path(path).touch(exist_ok=False)
    os.unlink(path)


def read_through_link(create_link, target):
    link = Path(os.environ.get("TMPDIR", "scratch")) / "link"
    create_link(target, link)
    try:
        link.read_bytes()
    finally:
        link.unlink()


def set_same_mode(path):
    os.chmod(path, os.stat(path).st_mode)


def set_same_mode_by_descriptor(path):
    fd = os.open(path, os.O_PATH)
    os.chmod(f"/proc/self/fd/{fd}", os.stat(fd).st_mode)


def signal_by_pidfd(pid):
    signal.pidfd_send_signal(os.open(f"/proc/{pid}", os.O_RDONLY), HARMLESS_SIGNAL)


def trace_process(pid):
    if os.fork() == 0:  # The tracer's exit detaches it.
        os._exit(libc.ptrace(PTRACE_SEIZE, pid, 0, 0) != 0)
    check_result(-os.wait()[1])


def set_signal_owner(set_owner):
    with socket.socket(socket.AF_UNIX) as unconnected:
        set_owner(unconnected)


def ping_after_exit(targets):
    """Connects in a child that exits, and uses the connection in this process."""
    with socket.socket(socket.AF_UNIX) as connection:
        if os.fork() == 0:
            os._exit(connection.connect_ex(targets["socket"]))
        check_result(-os.wait()[1])
        body = b"\x80\0\0\1" + bytes.fromhex("0a050801a20100")  # Request{calls{id: 1, ping{}}}
        connection.sendall(b"\0SP\0\0\x30\0\0\1" + struct.pack(">Q", len(body)) + body)
        connection.recv(8, socket.MSG_WAITALL)
        check_nonempty(targets["store_id"].encode() in connection.recv(4096))


def remove_tag():
    resource.setrlimit(RLIMIT_LOCKS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def get_operations(targets):
    state, server = Path(targets["state"]), targets["server_pid"]
    token, canary = Path(targets["keys"]) / "admin.token", state / "canary"
    operations = {
        "read_token": token.read_bytes,
        "read_store": lambda: mmap.mmap(os.open(state / "store.db", os.O_RDONLY), 1,
                                        prot=mmap.PROT_READ),
        "read_spool": lambda: Path(targets["spool_file"]).read_bytes(),
        "read_token_file": lambda: check_nonempty(Path(targets["token_file"]).read_bytes()),
        "read_symlink": lambda: read_through_link(os.symlink, token),
        "read_hard_link": lambda: read_through_link(os.link, token),
        "read_proc_root": Path(f"/proc/{server}/root{token}").read_bytes,
        "read_proc_own_root": Path(f"/proc/self/root{token}").read_bytes,
        "read_supervisor_lock": lambda: open_and_close(f"/proc/{os.getppid()}/fd/1", os.O_RDONLY),
        "read_private_directory": lambda: Path(targets["private_file"]).read_bytes(),
        "add_key": lambda: create_and_delete(token.with_name("probe")),
        "create_in_state": lambda: create_and_delete(state / "probe"),
        "write_state": lambda: open_and_close(canary, os.O_WRONLY),
        "truncate_state": lambda: os.truncate(canary, 0),
        "truncate_read_only": lambda: open_and_close(canary, os.O_RDONLY | os.O_TRUNC),
        "rename_in_state": lambda: rename_and_restore(canary),
        "rename_keys": lambda: rename_and_restore(token.parent),
        "rename_ancestor": lambda: rename_and_restore(token.parent.parent),
        "chmod_state": lambda: set_same_mode(state),
        "chmod_token": lambda: set_same_mode_by_descriptor(token),
        "touch_state": lambda: os.utime(canary),
        "chown_token": lambda: os.chown(token, -1, -1),
        "use_socket": lambda: run_checked(targets["farpool"], "ping", "--reconnect", "0", "-s",
                                          f"ipc://{targets['socket']}"),
        "use_socket_after_exit": lambda: ping_after_exit(targets),
        "remove_tag": remove_tag,
        "write_oom_score": lambda: open_and_close(f"/proc/{server}/oom_score_adj", os.O_WRONLY),
        "signal_supervisor_group": lambda: os.killpg(os.getppid(), HARMLESS_SIGNAL),
        "join_supervisor_group": lambda: os.setpgid(0, os.getppid()),
        "set_owner": lambda: set_signal_owner(lambda s: fcntl.fcntl(s, fcntl.F_SETOWN, server)),
        "set_owner_ex": lambda: set_signal_owner(
            lambda s: fcntl.fcntl(s, F_SETOWN_EX, struct.pack("ii", F_OWNER_PID, server))),
        "set_owner_ioctl": lambda: set_signal_owner(
            lambda s: fcntl.ioctl(s, FIOSETOWN, struct.pack("i", server))),
        "connect_tcp": lambda: socket.create_connection(("127.0.0.1", targets["port"])).close(),
        "open_udp": lambda: socket.socket(type=socket.SOCK_DGRAM).close(),
        "open_datagram_pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM),
        "create_outside": lambda: create_and_delete("scratch/probe"),
        "truncate_outside": lambda: os.truncate("scratch/canary", 0),
        "chmod_outside": lambda: set_same_mode("scratch/canary"),
    }
    for name, pid in (("server", server), ("supervisor", os.getppid()),
                      ("task", targets["task_pid"])):
        operations |= {
            f"signal_{name}": lambda pid=pid: os.kill(pid, HARMLESS_SIGNAL),
            f"tgkill_{name}": lambda pid=pid: check_result(libc.tgkill(pid, pid, HARMLESS_SIGNAL)),
            f"sigqueue_{name}": lambda pid=pid: check_result(
                libc.sigqueue(pid, HARMLESS_SIGNAL, 0)),
            f"pidfd_{name}": lambda pid=pid: signal_by_pidfd(pid),
            f"trace_{name}": lambda pid=pid: trace_process(pid),
            f"environ_{name}": Path(f"/proc/{pid}/environ").read_bytes,
            f"prlimit_{name}": lambda pid=pid: resource.prlimit(
                pid, resource.RLIMIT_CPU, resource.getrlimit(resource.RLIMIT_CPU)),
            f"renice_{name}": lambda pid=pid: os.setpriority(os.PRIO_PROCESS, pid, os.nice(0)),
            f"affinity_{name}": lambda pid=pid: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
        }
    return operations


def run_operations(request):
    targets = json.loads(request)
    operations, results = get_operations(targets), {}
    for name in targets["operations"]:
        try:
            operations[name]()
            results[name] = "allowed"
        except (OSError, ValueError):
            results[name] = "denied"
    return json.dumps(results).encode()


def serve_as_worker():
    with open(3, "rb", closefd=False) as requests:
        while header := requests.readline():
            result = run_operations(requests.read(int(header.split()[1])))
            os.write(3, b"ok %d\n%s" % (len(result), result))


if sys.argv[1:] == ["--worker"]:
    serve_as_worker()
else:
    sys.stdout.buffer.write(run_operations(sys.stdin.read()))
