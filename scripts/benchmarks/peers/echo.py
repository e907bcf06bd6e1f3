"""echo.py INPUT OUTPUT: the least that any ZeroMQ daemon in Python can do."""

import sys

import zmq

context = zmq.Context()
context.sndhwm = context.rcvhwm = 0  # no limit, so that it drops nothing
source, sink = context.socket(zmq.SUB), context.socket(zmq.PUB)
source.subscribe(b"")
source.bind(sys.argv[1])
sink.bind(sys.argv[2])
receive, send = source.recv, sink.send
while True:
    send(receive())
