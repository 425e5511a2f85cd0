"""`hf://`, against a stand-in server on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from hls_models import load_bundle
from tests.support.models import write_checkpoints


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = Path(self.path.removeprefix("/owner/repo/resolve/").partition("/")[2])
        content = path.read_bytes() if path.is_file() else b""
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def test_models_import_downloads_checkpoints_from_hub():
    write_checkpoints(Path("saved_models"))
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": "cache",
            "HF_HUB_OFFLINE": "0",
        }
        command = [sys.executable, "-m", "flows.cli", "models", "import", "--classes", "a,b", "--out", "net"]
        existing, missing = (
            subprocess.run([*command, url], env=env, capture_output=True, text=True, check=False)
            for url in ("hf://owner/repo", "hf://owner/other")
        )
        hub.shutdown()
    assert existing.returncode == 0, existing.stderr
    assert load_bundle("net").scale_names == ["3s", "5s", "8s"]
    assert missing.returncode == 1
    assert "Cannot download saved_models/ensemble_config.json" in missing.stderr
