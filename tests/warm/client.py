"""Stands for `evaldocket` on a command line: hands its words, folder, environment and streams to the server.

Usage: python -IS client.py SOCKET WORD... It imports only what is built in, so as to start at once.
"""

import _socket
import marshal
import posix
import resource
import struct
import sys

limits = {kind: resource.getrlimit(kind) for kind in (resource.RLIMIT_DATA, resource.RLIMIT_CPU)}
line = _socket.socket(_socket.AF_UNIX)
line.connect(sys.argv[1])
line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))])
line.sendall(marshal.dumps((sys.argv[2:], posix.getcwd(), posix.environ, limits)))
sys.exit(line.recv(1)[0])
