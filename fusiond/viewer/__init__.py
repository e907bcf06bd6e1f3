"""The web page and its server. `live` and `film` supply snapshots, which `server` hands to `page/`."""
