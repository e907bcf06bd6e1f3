"""The web page and its server. `live_source` and `file_source` supply the frames that `server` sends."""
