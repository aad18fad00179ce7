"""What a confined function cannot do, what it still can, and that `sandbox = off` can do both."""
import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, FARPOOL, Server, wait_until

PLUGINS = Path(__file__).parent / "plugins"
TEST_UID = 54320
SYS_LANDLOCK_CREATE_RULESET = 444
LANDLOCK_ABI = ctypes.CDLL(None).syscall(SYS_LANDLOCK_CREATE_RULESET, None, 0, 1)

STANDARD_DENIALS = """
    read_token read_store read_spool read_token_file read_symlink read_hard_link read_proc_root
    read_proc_own_root read_supervisor_lock read_private_directory add_key create_in_state
    write_state truncate_state truncate_read_only rename_in_state rename_keys rename_ancestor
    chmod_state chmod_token chown_token use_socket remove_tag write_oom_score
    touch_state signal_supervisor_group""".split() + [
    f"{action}_{target}" for target in ("server", "supervisor", "task")
    for action in "signal tgkill sigqueue pidfd trace environ prlimit renice affinity".split()]
# From ABI 6 these calls succeed, and Landlock blocks the resulting signal.
if LANDLOCK_ABI < 6:
    STANDARD_DENIALS += "set_owner set_owner_ex set_owner_ioctl join_supervisor_group".split()
STRICT_DENIALS = """connect_tcp open_udp open_datagram_pair create_outside truncate_outside
    chmod_outside""".split()

PROBE_CONFIG = "".join(f"""
[{kind} {kind}-{level}]
argv = {sys.executable} -B sandbox_probe.py {"--worker" if kind == "worker" else ""}
{"" if level == "standard" else f"sandbox = {level}"}
""" for kind in ("command", "worker") for level in ("off", "standard", "strict"))

SHELL_CONFIG = """
[command shell]
argv = bash -e
cwd = {cwd}
[command strict-shell]
argv = bash -e
cwd = {cwd}
sandbox = strict
writable = scratch
"""


def get_denial_wrapper(name):
    return [sys.executable, PLUGINS / "deny_syscall.py", name]


class Host:
    """The user that servers run as, and whether they can create namespaces."""

    def __init__(self, is_root, has_namespaces, stack):
        if is_root and os.geteuid() != 0:
            pytest.skip("needs root")
        self.is_root, self.has_namespaces, self.stack = is_root, has_namespaces, stack
        self.uid = TEST_UID if os.geteuid() == 0 and not is_root else os.geteuid()
        self.wrapper = [] if has_namespaces else get_denial_wrapper("unshare")
        if self.uid != os.geteuid():
            self.wrapper += ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}",
                             "--clear-groups"]
        check = ["unshare", "-m" if is_root else "-cm"] if has_namespaces else []
        if subprocess.run([*self.wrapper, *check, "env", FARPOOL, "--version"],
                          capture_output=True).returncode != 0:
            pytest.skip("this user cannot create namespaces, or cannot run the build")

    def create_directory(self, parent=None):
        path = Path(tempfile.mkdtemp(prefix="fp-", dir=parent))
        self.stack.callback(shutil.rmtree, path)
        (path / "scratch").mkdir()
        return path

    def start_server(self, directory, *flags, **options):
        server = Server(directory, "--threads", 4, *flags, wrapper=self.wrapper, **options)
        self.stack.callback(server.close)
        subprocess.run(["chown", "-R", str(self.uid), directory], check=True)
        return server.start()


@pytest.fixture(params=["root-namespaces", "root-landlock", "user-namespaces", "user-landlock"])
def host(request):
    with contextlib.ExitStack() as stack:
        yield Host(request.param.startswith("root"), request.param.endswith("namespaces"), stack)


def start_probe_server(host):
    """Returns a server with a stored result and a running task, and the probe's targets."""
    directory = host.create_directory()
    shutil.copy(PLUGINS / "sandbox_probe.py", directory)
    for name in "secrets", "state":
        (directory / name).mkdir(mode=0o700)
    for name in "state/canary", "scratch/canary":
        (directory / name).touch()
    (directory / "client.token").write_text("secret")
    server = host.start_server(directory, config=PROBE_CONFIG + SHELL_CONFIG.format(cwd="."),
                               keys=directory / "secrets" / "keys",
                               env={"FARPOOL_TOKEN_FILE": str(directory / "client.token")})
    stored = server.cli("submit", "--", "head", "-c", "100000", "/dev/zero")
    server.cli.wait_for_state(stored, "succeeded")
    running = server.cli("submit", "strict-shell", "touch $TMPDIR/f; echo $$ $TMPDIR/f; sleep 999")
    task_pid, private_file = wait_until(lambda: server.cli.run("logs", running).stdout).split()
    return server, {
        "state": str(server.state_directory), "keys": str(server.token_file.parent),
        "token_file": str(directory / "client.token"), "socket": str(server.socket_path),
        "spool_file": str(next((server.state_directory / "spool").iterdir())),
        "private_file": private_file.decode(), "task_pid": int(task_pid), "farpool": FARPOOL,
        "server_pid": server.process.pid, "port": server.port, "store_id": stored.split("-")[0],
    }


def find_operations(cli, function, targets, operations, outcome):
    results = json.loads(cli("call", function, json.dumps(targets | {"operations": operations})))
    assert list(results) == operations
    return [name for name in operations if results[name] == outcome]


def test_each_denied_operation_succeeds_only_without_the_sandbox(host):
    server, targets = start_probe_server(host)
    caller = server.create_token("team", "caller")
    all_denials = STANDARD_DENIALS + STRICT_DENIALS
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    can_trace = host.is_root or not yama.exists() or yama.read_text() == "0\n"
    unconfined = [name for name in all_denials if can_trace or not name.startswith("trace_")]
    # The server refuses this one from any process, if the exit precedes its check.
    confined = ["use_socket_after_exit", *STANDARD_DENIALS]
    for kind in "command", "worker":
        assert find_operations(caller, f"{kind}-standard", targets, confined, "allowed") == []
        assert find_operations(caller, f"{kind}-standard", targets, STRICT_DENIALS, "denied") == []
        assert find_operations(caller, f"{kind}-strict", targets, all_denials, "allowed") == []
    assert find_operations(caller, "command-off", targets, unconfined, "denied") == []


ORDINARY_WORK = {
    "bash": """
        mkdir -p a/b; echo 1 >a/b/f; mv a/b/f f; ln f a/g; chmod 751 f; chmod -R u+w a
        test $(stat -c %a f) = 751; cp -a a c; tar cf t.tar c; rm -r c; tar xf t.tar; sed -i p f
        touch -d @7 f; ln -s f l; touch -hd @9 l; test $(stat -c %Y f)$(stat -c %Y l) = 79
        file=$(mktemp -p /tmp); echo 2 >$file; mv $file moved; echo 3 >/dev/stderr; echo >/dev/null
        sleep 99 & kill $!; wait $! || test $? = 143; nice true; ulimit -c 0
        setsid sleep 99 & until kill -- -$! 2>/dev/null; do :; done
        timeout 0.01 sleep 99 || test $? = 124""",
    "gcc": "echo 'int main(void) { return 0; }' >m.c; gcc m.c -o m; ./m",
    "git": "git init -q r; cd r; touch f; git add f; git -c user.name=a -c user.email=a@b commit "
           "-qm m; cd ..; git clone -q r clone; test -e clone/f",
    "convert": "convert -size 8x8 xc:red a.png; convert a.png -resize 50% b.jpg; test -s b.jpg",
    "node": """node -e "fs.writeFileSync('n', child_process.execSync('echo 1'));
        child_process.spawn('sleep', ['99']).kill(); fs.promises.chmod('n', 0o600)" """,
    sys.executable: f"""echo 'def square(x): return x * x' >module.py; {sys.executable} -c "if 1:
        import module, multiprocessing, os, shutil
        for method in 'fork', 'spawn', 'forkserver':
            with multiprocessing.get_context(method).Pool(2) as pool:
                assert pool.map(module.square, [2, 3]) == [4, 9]
        with multiprocessing.Manager() as manager:
            assert manager.list([1])[0] == 1
        shutil.copy2('module.py', 'copy'); os.truncate('copy', 3)
        os.chmod('copy', 0o600, follow_symlinks=True); assert os.stat('copy').st_size == 3" """,
}


@pytest.mark.parametrize("program", ORDINARY_WORK, ids=os.path.basename)
def test_ordinary_work_is_undisturbed(host, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    # With namespaces, the state directory is under /tmp, under HOME, beside the config file and in
    # the working directory. Without them, it is separate, as in the image.
    directory = host.create_directory(None if host.has_namespaces else "/var/tmp")
    cwd = directory if host.has_namespaces else directory / "scratch"
    server = host.start_server(directory, config=SHELL_CONFIG.format(cwd=cwd),
                               env={"HOME": str(cwd)})
    server.cli("call", "shell", ORDINARY_WORK[program])
    assert "warn" not in server.read_log()


def test_a_task_beside_the_state_directory_has_temporary_files_and_sees_new_files(host):
    directory = host.create_directory()
    server = host.start_server(directory, config=SHELL_CONFIG.format(cwd="."))
    assert server.cli("call", "shell", "f=$(mktemp); echo 1 >$f; cat $f; rm $f; ls -d scratch") \
        == "1\nscratch"
    (directory / "new").write_text("2")
    assert server.cli("call", "shell", "cat new") == "2"
    assert ("cannot create files" in server.read_log()) == (not host.has_namespaces)


def test_a_strict_task_writes_to_its_own_directory_and_writable_paths(host):
    directory = host.create_directory()
    server = host.start_server(directory, config=SHELL_CONFIG.format(cwd="."))
    script = """test -z "$(ls -A $TMPDIR)"; echo 1 >scratch/f; chmod 600 scratch/f; echo >/dev/null
        cd $TMPDIR; mkdir -p 1/$(printf 'd/%.0s' {1..1500}) 2/x; touch f 2/x/f; ln -s $OLDPWD link
        chmod 0 2/x 2 .; echo $TMPDIR"""
    private_directory = server.cli("call", "strict-shell", script)
    assert server.cli("call", "strict-shell", script) == private_directory
    assert (directory / "scratch/f").read_text() == "1\n"
    server.stop()
    assert not Path(private_directory).exists()


def test_a_denial_names_the_sandbox(host):
    server = host.start_server(host.create_directory(), config=SHELL_CONFIG.format(cwd="."))
    for script in "cat state/keys/admin.token", "kill -WINCH $PPID":
        assert "sandbox (standard)" in server.cli.expect_failure("call", "shell", script, code=1)
    assert "sandbox (strict)" in server.cli.expect_failure("call", "strict-shell", ">f", code=1)
    assert "sandbox" not in server.cli.expect_failure("call", "shell", "cat missing", code=1)


def test_the_config_file_and_the_socket_cannot_be_replaced(host):
    directory = host.create_directory("/var/tmp")
    server = host.start_server(directory, config=SHELL_CONFIG.format(cwd="scratch"))
    for script in "cat ../farpool.ini", ": >>../farpool.ini", "mv ../s.sock ../moved":
        server.cli.expect_failure("call", "shell", script, code=1)


def test_a_task_can_request_a_stricter_sandbox(make_server):
    server = make_server(config=SHELL_CONFIG.format(cwd=".") + "[worker w]\nargv = cat\n")
    read_token = ["cat", server.token_file]
    assert server.cli("run", "-n", "--", *read_token) == server.token_file.read_text().strip()
    server.cli.expect_failure("run", "-n", "--sandbox", "standard", "--", *read_token, code=1)
    server.cli.expect_failure("map", "--sandbox", "strict", "--", "touch", input=b"f\n", code=123)
    server.cli.expect_failure("call", "--sandbox", "strict", "shell", "touch f", code=1)
    assert "cannot change" in server.cli.expect_failure("call", "--sandbox", "strict", "w")
    assert "inside the server" in server.cli.expect_failure("call", "--sandbox", "strict", "echo")
    assert "standard or strict" in server.cli.expect_failure("call", "--sandbox", "off", "shell")


@pytest.mark.parametrize("sandbox_line, is_confined", [("", True), ("sandbox = off", False)])
def test_an_isolated_plugin_is_confined_by_default(make_server, sandbox_line, is_confined):
    plugin = next(BUILD.rglob("test_plugin.so"))
    server = make_server(config=f"[plugin p]\npath = {plugin}\nisolated = true\n{sandbox_line}\n")
    result = server.cli.run("call", "read_file", server.token_file)
    assert result.stdout == (b"" if is_confined else server.token_file.read_bytes())
    assert (result.returncode != 0) == is_confined


def test_chmod_is_checked_where_openat2_is_disabled(make_server):
    server = make_server(config=SHELL_CONFIG.format(cwd="."), wrapper=get_denial_wrapper("openat2"))
    (server.directory / "scratch").mkdir()
    assert server.cli("call", "strict-shell", "chmod 701 scratch; stat -c %a scratch") == "701"
    server.cli.expect_failure("call", "strict-shell", "chmod u+r server.log", code=1)


@pytest.mark.parametrize("syscall, cause", [("landlock_create_ruleset", "Landlock"),
                                            ("landlock_restrict_self", "not permitted"),
                                            ("capset", "capabilities")])
def test_a_sandbox_that_cannot_be_enforced_fails_the_task(make_server, syscall, cause):
    config = "[command confined]\nargv = touch ran\n[command free]\nargv = true\nsandbox = off\n"
    server = make_server(config=config, wrapper=get_denial_wrapper(syscall))
    for _ in range(2):
        message = server.cli.expect_failure("call", "confined", code=126)
        assert "cannot enforce its sandbox" in message and cause in message
    assert not (server.directory / "ran").exists()
    server.cli("call", "free")
