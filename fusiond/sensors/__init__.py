"""One file for each kind of measurement. `interface` is what the tracker asks of them."""
