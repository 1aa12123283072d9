"""Serves a release's files on loopback, for `.ci/install`: serve.py FOLDER

It also answers as an npm registry that has the folder's packages. It prints its address, and runs until it is ended.
"""

import json
import sys
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        for package in Path(self.directory).glob(f"{Path(self.path).name}-[0-9]*.tgz"):
            with tarfile.open(package) as archive:
                manifest = json.load(archive.extractfile("package/package.json") or sys.exit("no package.json"))
            manifest["dist"] = {"tarball": f"http://{self.headers['Host']}/{package.name}"}
            version = manifest["version"]
            listing = {"name": manifest["name"], "dist-tags": {"latest": version}, "versions": {version: manifest}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(listing).encode())
            return
        super().do_GET()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=sys.argv[1]))
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
