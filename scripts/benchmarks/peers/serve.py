"""serve.py MODULE: answers each JSON line of arguments with what the module's `measure` makes of them."""

import json
import sys
from importlib import import_module

answers, sys.stdout = sys.stdout, sys.stderr
measure = import_module(sys.argv[1]).measure
print(file=answers, flush=True)
for line in sys.stdin:
    print(json.dumps(measure(**json.loads(line))), file=answers, flush=True)
