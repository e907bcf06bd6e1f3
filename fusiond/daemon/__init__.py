"""The service around the engine: sockets, the loop, health, recording and systemd."""
