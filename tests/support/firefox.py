"""Stock Firefox, driven over Marionette, the protocol that it has built in.

Playwright needs a build of its own. Marionette's commands are WebDriver's, so a click is a real
one, and each message is JSON after its length and a colon.
"""

import base64
import json
import os
import socket
import subprocess
from contextlib import contextmanager

from tests.support.clusters import wait_until

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
"""WebDriver's key for a reference to an element."""

ONLY_LOOPBACK = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # No DNS over HTTPS.
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "telemetry.fog.test.localhost_port": -1,
    "dom.push.connection.enabled": False,
}
FEW_PROCESSES = {
    "browser.newtab.preload": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}

_ERRORS = """
    const errors = Services.console.getMessageArray().filter((each) =>
        each instanceof Ci.nsIScriptError && !(each.flags & (each.warningFlag | each.infoFlag))
        && !each.isFromChromeContext && !/^(chrome|resource|moz-src):/.test(each.sourceName));
    Services.console.reset();
    return errors.map((error) => error.message);
"""


class Refused(Exception):
    """WebDriver's name for an error, and its message."""


class Firefox:
    """One window. Elements are named by XPath, and waited for."""

    def __init__(self, stream, downloads):
        self._stream, self.downloads = stream, downloads
        self._receive()  # Its greeting.
        self._ask("WebDriver:NewSession", timeouts={"implicit": 60_000})
        self._ask("WebDriver:SetWindowRect", width=1400, height=900)

    def goto(self, url):
        self._ask("WebDriver:Navigate", url=url)

    def click(self, xpath):
        self._act("WebDriver:ElementClick", xpath)

    def type(self, xpath, text):
        """Into a file input, type a path."""
        self._act("WebDriver:ElementSendKeys", xpath, text=text)

    def await_text(self, xpath, text):
        """Only text that is shown counts."""
        wait_until(lambda: text in self._act("WebDriver:GetElementText", xpath))

    def screenshot(self, file):
        file.write_bytes(base64.b64decode(self._ask("WebDriver:TakeScreenshot", full=False)))

    def take_errors(self):
        """What the pages' scripts have thrown since the last call."""
        self._ask("Marionette:SetContext", value="chrome")
        errors = self._ask("WebDriver:ExecuteScript", script=_ERRORS, args=[])
        self._ask("Marionette:SetContext", value="content")
        return errors

    def _act(self, command, xpath, **parameters):
        while True:
            found = self._ask("WebDriver:FindElement", using="xpath", value=xpath)
            try:
                return self._ask(command, id=found[ELEMENT], **parameters)
            except Refused as refusal:
                if refusal.args[0] != "stale element reference":  # The page drew it anew.
                    raise

    def _ask(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise Refused(error["error"], error["message"])
        return result.get("value")

    def _receive(self):
        digits = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(digits)))


@contextmanager
def running_firefox(program, folder):
    """With `folder` as its home and its profile."""
    saving = {"browser.download.folderList": 2, "browser.download.dir": str(folder / "downloads")}
    preferences = ONLY_LOOPBACK | FEW_PROCESSES | saving | {"marionette.port": 0}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (folder / "user.js").write_text("".join(lines))
    (folder / "downloads").mkdir()
    # With this set, Firefox ends itself rather than connect to the internet.
    environment = os.environ | {"HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    options = "--headless", "--marionette", "--remote-allow-system-access", "--profile", folder
    port_file = folder / "MarionetteActivePort"
    with subprocess.Popen([program, *options], env=environment) as process:
        try:
            port = int(wait_until(lambda: port_file.exists() and port_file.read_text()))
            with (
                socket.create_connection(("127.0.0.1", port)) as link,
                link.makefile("rwb") as stream,
            ):
                yield Firefox(stream, folder / "downloads")
        finally:
            process.terminate()
