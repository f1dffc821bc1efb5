"""Mock cameras on loopback, and the certificates and encoded frames that they send."""

import hashlib
import re
import ssl
import subprocess
from base64 import b64encode
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread

import av


def jpeg(picture, **options):
    content = BytesIO()
    picture.save(content, "JPEG", quality=95, **options)
    return content.getvalue()


def encoded(pictures, codec="libx264", key_every=10, **options):
    """Return each picture's packet as (content, is_keyframe), in the order of decoding."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height = pictures[0].size
    encoder.pix_fmt = "yuv420p"
    encoder.time_base, encoder.gop_size, encoder.thread_count = Fraction(1, 10), key_every, 1
    x265 = "log-level=0:bframes=0:open-gop=0:scenecut=0:pools=none"
    plain = {"x265-params": x265} if codec == "libx265" else {"bf": "0", "sc_threshold": "0"}
    encoder.options = {"preset": "veryfast"} | plain | options
    packets = []
    for number, picture in enumerate(pictures):
        frame = av.VideoFrame.from_image(picture)
        frame.pts = number
        packets += encoder.encode(frame)
    return [(bytes(packet), packet.is_keyframe) for packet in packets + encoder.encode()]


def certificate(folder, name, host="IP:127.0.0.1", ca=None):
    """Write NAME.pem and NAME.key, and return the first. Without `ca`, it signs itself."""
    pem = folder / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={name}", "-out", pem, "-keyout", pem.with_suffix(".key")]
    if host:
        command += ["-addext", f"subjectAltName={host}"]
    if ca:
        command += ["-CA", ca, "-CAkey", ca.with_suffix(".key")]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, check=True, capture_output=True)
    return pem


class _Request(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        with suppress(OSError, av.FFmpegError):  # The client has hung up.
            self.server.answer(self)

    def reply(self, content=b"", status=200, **headers):
        """More may be written to `wfile` afterwards. There is no length unless one is given."""
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def has_login(self, user, password, kind):
        """Check a login of the kind Basic, MD5 or SHA-256, and ask for one if it is not right."""
        given = self.headers.get("Authorization", "")
        if kind == "Basic":
            challenge = 'Basic realm="camera"'
            is_right = given == "Basic " + b64encode(f"{user}:{password}".encode()).decode()
        else:
            challenge = f'Digest realm="camera", nonce="n", qop="auth", algorithm={kind}'
            fields = dict(re.findall(r'(\w+)="?([^",]*)', given))

            def digest(*parts):
                text = ":".join(map(str, parts))
                return hashlib.new(kind.replace("-", ""), text.encode()).hexdigest()

            secret, target = digest(user, "camera", password), digest("GET", self.path)
            wanted = digest(secret, "n", fields.get("nc"), fields.get("cnonce"), "auth", target)
            is_right = fields.get("response") == wanted
        if not is_right:
            self.reply(status=401, WWW_Authenticate=challenge)
        return is_right


@contextmanager
def web_camera(answer, pem=None):
    """Yield the address of a server that calls `answer(request)`. With `pem` it speaks TLS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Request) as server:
        server.answer = answer
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem, pem.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' * bool(pem)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
