"""A client written from docs/protocol.md, which shares no code with farpool's own."""
import base64
import itertools
import socket
import struct
import subprocess

from dissononce.cipher.chachapoly import ChaChaPolyCipher
from dissononce.dh.x25519.private import PrivateKey
from dissononce.dh.x25519.public import PublicKey
from dissononce.dh.x25519.x25519 import X25519DH
from dissononce.hash.sha256 import SHA256Hash
from dissononce.processing.handshakepatterns.interactive.XK import XKHandshakePattern
from dissononce.processing.impl.cipherstate import CipherState
from dissononce.processing.impl.handshakestate import HandshakeState
from dissononce.processing.impl.symmetricstate import SymmetricState
from google.protobuf import descriptor_pb2, message_factory

from harness import ROOT, TIMEOUT, wait_until

PROTOC = ["protoc", "-I", str(ROOT / "proto"), "farpool/v1/farpool.proto"]
GREETING, SERVER_GREETING = b"\0SP\0\0\x30\0\0", b"\0SP\0\0\x31\0\0"
CHUNK_SIZE, TAG_SIZE = 65519, 16
BLOCKING_TASK = {"function": "sleep", "input": b"3600000"}

_types = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(
    subprocess.check_output([*PROTOC, "-o/dev/stdout"])).file)
Request, Response = _types["farpool.v1.Request"], _types["farpool.v1.Response"]
PROTO = Request.DESCRIPTOR.file


def _get_enum_name(enum, value):
    return PROTO.enum_types_by_name[enum].values_by_number[value].name


def get_code(reply):
    return _get_enum_name("Code", reply.code)


def get_state(message):
    return _get_enum_name("State", message.state).removeprefix("STATE_").lower()


def get_reason(result):
    return _get_enum_name("Reason", result.reason).removeprefix("REASON_").lower()


def make_echo_task(text=b"x", **options):
    return {"function": "echo", "input": text} | ({"options": options} if options else {})


def make_command_task(*argv, **options):
    return {"command": {"argv": [str(argument).encode() for argument in argv]}, "options": options}


def make_shell_task(script, *argv, **options):
    return make_command_task("sh", "-c", script, *argv, **options)


class ConnectionClosed(Exception):
    pass


class Wire:
    """One connection: over TCP if `token` is given, and otherwise over the UNIX socket."""

    def __init__(self, server, token=None, port=None, hello=True):
        self.ciphers = None
        self.replies, self.notices = {}, []
        self.ids = itertools.count(1)
        self.frame_prefix = b"" if token else b"\1"
        self.socket = socket.socket(socket.AF_INET if token else socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(("127.0.0.1", port or server.port) if token
                            else str(server.socket_path))
        self.input = self.socket.makefile("rb")
        self.socket.sendall(GREETING)
        assert self.read(8) == SERVER_GREETING
        if token:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.perform_handshake(
                base64.urlsafe_b64decode(token.strip().removeprefix("fp1_") + "="))
        if hello:
            self.call_ok("hello", coalesce=True)

    def close(self):
        self.input.close()
        self.socket.close()

    def perform_handshake(self, keys):
        noise = HandshakeState(SymmetricState(CipherState(ChaChaPolyCipher()), SHA256Hash()),
                               X25519DH())
        noise.initialize(XKHandshakePattern(), True, b"farpool/1",
                         s=X25519DH().generate_keypair(PrivateKey(keys[:32])),
                         rs=PublicKey(keys[32:64]))
        noise.write_message(b"", first_message := bytearray())
        self.socket.sendall(self.encode_frame(bytes(first_message)))
        noise.read_message(self.read_frame()[1], bytearray())
        ciphers = noise.write_message(b"", third_message := bytearray())
        self.socket.sendall(self.encode_frame(bytes(third_message)))
        self.ciphers = ciphers

    def encode_frame(self, body, route=b"\x80\0\0\1"):
        chunks = [
            body[offset:offset + CHUNK_SIZE] for offset in range(0,
                                                                 len(body) or 1, CHUNK_SIZE)
        ]
        tags = TAG_SIZE * len(chunks) if self.ciphers else 0
        header = self.frame_prefix + struct.pack(">Q", len(route) + len(body) + tags) + route
        if not self.ciphers:
            return header + body
        encrypted = [self.ciphers[0].encrypt_with_ad(header, chunk) for chunk in chunks]
        return header + b"".join([s[:-TAG_SIZE]
                                  for s in encrypted] + [s[-TAG_SIZE:] for s in encrypted])

    def read(self, count):
        try:
            data = self.input.read(count)
        except ConnectionResetError as error:
            raise ConnectionClosed from error
        if len(data) < count:
            raise ConnectionClosed
        return data

    def read_frame(self):
        """Returns the route and the body."""
        prefix = self.read(len(self.frame_prefix) + 8)
        payload = self.read(struct.unpack(">Q", prefix[-8:])[0])
        route_size = next(offset + 4 for offset in range(0, len(payload), 4)
                          if payload[offset] & 0x80)
        route, body = payload[:route_size], payload[route_size:]
        if not self.ciphers:
            return route, body
        count = -(-len(body) // (CHUNK_SIZE + TAG_SIZE))
        ciphertext, tags = body[:-count * TAG_SIZE], body[-count * TAG_SIZE:]
        return route, b"".join(self.ciphers[1].decrypt_with_ad(
            prefix + route, ciphertext[i * CHUNK_SIZE:(i + 1) * CHUNK_SIZE] +
            tags[i * TAG_SIZE:(i + 1) * TAG_SIZE]) for i in range(count))

    def make_call(self, method, deadline_ms=0, **fields):
        return {"id": next(self.ids), "deadline_ms": deadline_ms, method: fields}

    def start_calls(self, calls):
        for offset in range(0, len(calls), 1000):
            self.socket.sendall(
                self.encode_frame(Request(calls=calls[offset:offset + 1000]).SerializeToString()))
        return [call["id"] for call in calls]

    def start(self, method, **fields):
        return self.start_calls([self.make_call(method, **fields)])[0]

    def receive(self):
        for reply in Response.FromString(self.read_frame()[1]).replies:
            if reply.id:
                self.replies[reply.id] = reply
            else:
                self.notices.append(reply)

    def wait_for_reply(self, call_id):
        while call_id not in self.replies:
            self.receive()
        return self.replies.pop(call_id)

    def is_pending(self, call_id):
        """Returns whether the call still has no reply after a subsequent Ping has completed."""
        self.call_ok("ping")
        return call_id not in self.replies

    def wait_for_final_notice(self):
        while not self.notices or self.notices[-1].transient:
            self.receive()
        return self.notices[-1]

    def call(self, method, **fields):
        return self.wait_for_reply(self.start(method, **fields))

    def call_ok(self, method, **fields):
        """Requires OK, and returns the body."""
        reply = self.call(method, **fields)
        assert get_code(reply) == "OK", reply
        return getattr(reply, reply.WhichOneof("body") or "id")

    def expect_error(self, expected, method, **fields):
        """Requires the code `expected`, and returns the message."""
        reply = self.call(method, **fields)
        assert get_code(reply) == expected, reply
        return reply.message

    def submit(self, task, **fields):
        return self.call_ok("submit", task=task, **fields).handle

    def submit_all(self, tasks):
        ids = self.start_calls([self.make_call("submit", task=task) for task in tasks])
        replies = [self.wait_for_reply(call_id) for call_id in ids]
        assert all(get_code(reply) == "OK" for reply in replies), replies[-1]
        return [reply.task.handle for reply in replies]

    def poll(self, handle):
        return self.call_ok("poll", handle=handle, with_output=True)

    def wait(self, handle):
        return self.call_ok("await", handles=[handle]).tasks[0]

    def wait_for_state(self, handle, expected):
        wait_until(lambda: get_state(self.poll(handle)) == expected, f"{handle} to be {expected}")

    def submit_blocking_task(self, pool="", task=BLOCKING_TASK):
        """Submits a task that holds a thread of `pool` until cancelled; waits for it to start."""
        handle = self.submit(task | {"pool": pool})
        self.wait_for_state(handle, "running")
        return handle

    def get_stats(self, pool="default"):
        return self.call_ok("stats", pool=pool).pools[0]
