"""Runs a command beside a server that takes every POST: `http_destination.py COMMAND...`.

WEBHOOK_URL, BULK_URL and SEARCH_URL name the server, which prints each request's body.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        print(body, flush=True)
        # In a `_bulk` request, each document follows a line with its action.
        actions = map(json.loads, body.splitlines()[::2]) if "_bulk" in self.path else []
        items = [
            {name: {"_index": "index", **target, "status": 201}}
            for action in actions
            for name, target in action.items()
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"errors": False, "items": items}).encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    env = os.environ | {"WEBHOOK_URL": url, "BULK_URL": f"{url}/products/_bulk", "SEARCH_URL": url}
    sys.exit(subprocess.call(sys.argv[1:], env=env))
