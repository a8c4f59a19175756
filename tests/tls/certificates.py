"""Makes the tests' certificates in the folder that is the argument: NAME.pem and NAME.key."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
CURVE = ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
LOOPBACK = "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1"
AUTHORITY = "basicConstraints=critical,CA:TRUE"
SIGNING = """[ca]
default_ca = signer
[signer]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
default_days = 30
unique_subject = no
copy_extensions = copy
policy = policy
[policy]
commonName = supplied
"""


def openssl(*arguments):
    done = subprocess.run(["openssl", *arguments], cwd=FOLDER, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)


def make(name, extension, issuer="ca", key=CURVE, dates=()):
    request = ["req", "-newkey", *key, "-nodes", "-keyout", f"{name}.key", "-subj", f"/CN={name}"]
    if issuer is None:
        openssl(*request, "-x509", "-out", f"{name}.pem")
        return
    openssl(*request, "-addext", extension, "-out", "request")
    signer = ["-config", "signing", "-cert", f"{issuer}.pem", "-keyfile", f"{issuer}.key"]
    openssl("ca", "-batch", "-notext", *signer, *dates, "-in", "request", "-out", f"{name}.pem")


def join(name, *parts):
    (FOLDER / name).write_text("".join((FOLDER / part).read_text() for part in parts))


FOLDER.mkdir(parents=True, exist_ok=True)
(FOLDER / "signing").write_text(SIGNING)
(FOLDER / "index").write_text("")
(FOLDER / "serial").write_text("01\n")

make("ca", AUTHORITY, issuer=None)
make("stranger", AUTHORITY, issuer=None)
make("middle", AUTHORITY)
make("server", LOOPBACK)
make("rsa", LOOPBACK, key=["rsa:2048"])
make("weak", LOOPBACK, key=["rsa:1024"])
make("chained", LOOPBACK, issuer="middle")
join("chained.pem", "chained.pem", "middle.pem")
make("foreign", LOOPBACK, issuer="stranger")
make("expired", LOOPBACK, dates=["-startdate", "20000101000000Z", "-enddate", "20010101000000Z"])
make("early", LOOPBACK, dates=["-startdate", "21000101000000Z", "-enddate", "21010101000000Z"])
make("other", "subjectAltName=DNS:other.test,DNS:exact.wild.test")
make("wild", "subjectAltName=DNS:*.wild.test")
make("client", "extendedKeyUsage=clientAuth")
join("combined.pem", "server.pem", "server.key")
openssl("pkey", "-in", "server.key", "-aes128", "-passout", "pass:secret", "-out", "locked.key")
