"""Opens a page in Chromium, and gives what the browser made of it."""

import shutil
import subprocess
import tempfile
from html.parser import HTMLParser

from harness import TIMEOUT, need


def chromium(page, *flags):
    program = need(shutil.which("chromium"), "Chromium")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Its sandbox does not start for root.
        options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={profile}"]
        command = [program, *options, *offline, "--no-proxy-server", *flags, page.as_uri()]
        return subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT).stdout


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.elements = []
        self.texts = []
        self.feed(chromium(file, "--dump-dom").decode())
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def values_of(self, attribute):
        return [values[attribute] for _, values in self.elements if attribute in values]
