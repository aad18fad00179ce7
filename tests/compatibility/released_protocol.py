"""A client of protocol farpool/1 as release 0.1.0 defines it, and a server to use it on."""
import base64
import contextlib
import itertools
import os
import re
import socket
import struct
import subprocess
import time
from pathlib import Path

from dissononce.dh.x25519.private import PrivateKey
from dissononce.dh.x25519.public import PublicKey
from dissononce.extras.meta.protocol.factory import NoiseProtocolFactory
from google.protobuf import descriptor_pb2, json_format, message_factory

RELEASE = Path(__file__).resolve().parent / "release-0.1.0"
ROOT = RELEASE.parents[2]
BUILD = Path(os.environ.get("FARPOOL_BUILD", ROOT / "build"))
TIMEOUT = 60  # seconds
CHUNK_SIZE, TAG_SIZE = 65519, 16


def load_descriptor(path):
    encoded = subprocess.check_output(["protoc", "-I", path.parent, path.name, "-o/dev/stdout"])
    return descriptor_pb2.FileDescriptorSet.FromString(encoded).file[0]


def load_message_types():
    descriptor = load_descriptor(RELEASE / "farpool.proto")
    descriptor.name = "released.proto"
    # The current .proto is loaded in the same process, under the same type names.
    factory = message_factory.MessageFactory()
    factory.pool.Add(descriptor)
    return factory.GetMessages([descriptor.name])


MESSAGE_TYPES = load_message_types()
Request, Response = MESSAGE_TYPES["farpool.v1.Request"], MESSAGE_TYPES["farpool.v1.Response"]
Code, State, Reason = (Request.DESCRIPTOR.file.enum_types_by_name[name]
                       for name in ("Code", "State", "Reason"))


def get_enum_name(enum, number):
    return enum.values_by_number[number].name


def convert_to_dict(message):
    """Returns the fields of `message` that the released .proto has, in the JSON mapping."""
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def make_shell_task(script, **options):
    return {"command": {"argv": [b"sh", b"-c", script.encode()]}, "options": options}


def wait_until(condition):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was false for {TIMEOUT} s"
        time.sleep(0.01)
    return value


class Connection:
    """A connection over TCP with `token`, or else over the server's UNIX socket."""

    def __init__(self, server, token=None):
        self.call_ids = itertools.count(1)
        self.ciphers = None
        self.frame_prefix = b"" if token else b"\1"
        self.socket = socket.socket(socket.AF_INET if token else socket.AF_UNIX)
        server.resources.enter_context(self.socket)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(("127.0.0.1", server.port) if token else str(server.socket_path))
        self.reader = server.resources.enter_context(self.socket.makefile("rb"))
        self.socket.sendall(b"\0SP\0\0\x30\0\0")
        assert self.reader.read(8) == b"\0SP\0\0\x31\0\0"
        if token:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.run_handshake(base64.urlsafe_b64decode(token.strip().removeprefix("fp1_") + "="))

    def run_handshake(self, keys):
        noise = NoiseProtocolFactory().get_noise_protocol("Noise_XK_25519_ChaChaPoly_SHA256")
        state = noise.create_handshakestate()
        state.initialize(noise.pattern, True, b"farpool/1", rs=PublicKey(keys[32:64]),
                         s=noise.dh.generate_keypair(PrivateKey(keys[:32])))
        state.write_message(b"", message := bytearray())
        self.send_frame(bytes(message))
        state.read_message(self.receive_frame(), bytearray())
        ciphers = state.write_message(b"", message := bytearray())
        self.send_frame(bytes(message))
        self.ciphers = ciphers

    def send_frame(self, body):
        chunks = [body[start:start + CHUNK_SIZE] for start in range(0, len(body) or 1, CHUNK_SIZE)]
        length = 4 + len(body) + (TAG_SIZE * len(chunks) if self.ciphers else 0)
        header = self.frame_prefix + struct.pack(">QI", length, 0x80000001)
        if self.ciphers:
            chunks = [self.ciphers[0].encrypt_with_ad(header, chunk) for chunk in chunks]
            body = b"".join([c[:-TAG_SIZE] for c in chunks] + [c[-TAG_SIZE:] for c in chunks])
        self.socket.sendall(header + body)

    def receive_frame(self):
        header = self.reader.read(len(self.frame_prefix) + 12)
        body = self.reader.read(struct.unpack(">QI", header[-12:])[0] - 4)
        if not self.ciphers:
            return body
        chunk_count = -(-len(body) // (CHUNK_SIZE + TAG_SIZE))
        ciphertext, tags = body[:-chunk_count * TAG_SIZE], body[-chunk_count * TAG_SIZE:]
        return b"".join(self.ciphers[1].decrypt_with_ad(
            header, ciphertext[CHUNK_SIZE * index:][:CHUNK_SIZE]
            + tags[TAG_SIZE * index:][:TAG_SIZE]) for index in range(chunk_count))

    def send_call(self, method, deadline_ms=0, **fields):
        """Returns the Reply, whatever its code."""
        call = {"id": next(self.call_ids), "deadline_ms": deadline_ms, method: fields}
        self.send_frame(Request(calls=[call]).SerializeToString())
        while True:
            for reply in Response.FromString(self.receive_frame()).replies:
                if reply.id == call["id"]:
                    return reply
                assert reply.id == 0 and reply.transient, reply

    def call_method(self, method, **fields):
        """Requires the code OK, and returns the reply's body."""
        reply = self.send_call(method, **fields)
        assert reply.code == 0, reply
        body = reply.WhichOneof("body")
        return body and getattr(reply, body)

    def get_error_code(self, method, **fields):
        return get_enum_name(Code, self.send_call(method, **fields).code)

    def submit_task(self, task, **fields):
        return self.call_method("submit", task=task, **fields).handle

    def poll_task(self, handle):
        return self.call_method("poll", handle=handle, with_output=True)

    def await_task(self, handle):
        return self.call_method("await", handles=[handle]).tasks[0]

    def get_state(self, handle):
        return get_enum_name(State, self.poll_task(handle).state)

    def read_output(self, handle):
        """Returns the whole output and the whole log of a task."""
        output, log, generation = b"", b"", 0
        while True:
            chunk = self.call_method("read_output", handle=handle, generation=generation,
                                     output_offset=len(output), log_offset=len(log), follow=True)
            output, log, generation = output + chunk.output, log + chunk.log, chunk.generation
            if chunk.HasField("ended"):
                return output, log


class ServerProcess:
    """A farpoold that runs in `directory`, with its state in `directory`/state."""

    def __init__(self, directory, *flags, program=BUILD / "bin" / "farpoold"):
        self.resources = contextlib.ExitStack()
        self.socket_path = directory / "socket"
        self.token_path = directory / "state" / "keys" / "admin.token"
        self.log_path = directory / "server.log"
        self.environment = {name: value for name, value in os.environ.items()
                            if not name.startswith("FARPOOL")}
        self.environment |= {"PYTHONPATH": str(BUILD / "share" / "farpool" / "python"),
                             "PYTHONDONTWRITEBYTECODE": "1"}
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [program, "--state-dir=state", "--threads=2", "--grace=10ms",
                 f"--listen=ipc://{self.socket_path}", "--listen=tcp://127.0.0.1:0", *flags],
                cwd=directory, env=self.environment, stdin=subprocess.DEVNULL, stderr=log)
        self.port = int(wait_until(self.find_port)[1])
        self.environment |= {"FARPOOL_SERVER": f"tcp://127.0.0.1:{self.port}",
                             "FARPOOL_TOKEN_FILE": str(self.token_path)}

    def find_port(self):
        assert self.process.poll() is None, self.log_path.read_text()
        return re.search(r"url=tcp://127.0.0.1:(\d+)\s", self.log_path.read_text())

    def connect_as_admin(self):
        return Connection(self, self.token_path.read_text())

    def run_client(self, *argv):
        """Runs a program that is configured to use this server, and returns its stdout."""
        return subprocess.run(argv, env=self.environment, stdout=subprocess.PIPE, text=True,
                              check=True, timeout=TIMEOUT).stdout

    def stop_process(self):
        """Closes the connections, sends SIGTERM and requires exit code 0."""
        self.resources.close()
        self.process.terminate()
        try:
            assert self.process.wait(TIMEOUT) == 0, self.log_path.read_text()
        finally:
            self.process.kill()
