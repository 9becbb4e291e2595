"""Turn TLS on in a local server."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from coordinators.model import Tls


def self_signed():
    """A certificate for localhost and its key, as PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM).decode(), secret.decode()


async def serve_tls(server, folder):
    """Restart with TLS. Returns a CA file that vouches for the server as localhost, and one that does not."""
    pem, secret = self_signed()
    cert, key = server.home.write("tls.crt", pem), server.home.write("tls.key", secret)
    plain = server.engine.command

    def command(home, port):
        argv = plain(home, port)
        if server.engine.name == "postgres":
            return [*argv, "--ssl=on", f"--ssl_cert_file={cert}", f"--ssl_key_file={key}"]
        if server.engine.name == "mysql":
            return [*argv, f"--ssl-cert={cert}", f"--ssl-key={key}"]
        argv[-1].write_text(f"{argv[-1].read_text()}certfile {cert}\nkeyfile {key}\n")
        return argv

    await server.kill()
    server.engine = replace(server.engine, command=command)
    server.address = replace(server.address, tls=Tls("require"))
    await server.start()
    (folder / "trusted.pem").write_text(pem)
    (folder / "stranger.pem").write_text(self_signed()[0])
    return folder / "trusted.pem", folder / "stranger.pem"
