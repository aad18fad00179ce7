"""Usage: deny_syscall.py NAME PROGRAM [ARG]...  Runs PROGRAM with the system call NAME failing.

Denying unshare is what Docker's default seccomp profile does."""
import ctypes
import errno
import os
import sys

ACTION_ALLOW, ACTION_ERRNO = 0x7fff0000, 0x00050000

seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(ACTION_ALLOW))
number = seccomp.seccomp_syscall_resolve_name(sys.argv[1].encode())
assert seccomp.seccomp_rule_add_array(context, ACTION_ERRNO | errno.EPERM, number, 0, None) == 0
assert seccomp.seccomp_load(context) == 0
os.execvp(sys.argv[2], sys.argv[2:])
