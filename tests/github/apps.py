"""A GitHub App for a test's user to act as."""

from functools import cache

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def as_app(user, github, **grant):
    """Return the variables that make the user an App, which is installed on the loopback GitHub if there is one."""
    if github:
        public = _key().public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
        github.add_app(public, app_id=7, **grant)
    path = user.write("app.pem", _key().private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    return {"GH_TOKEN": "", "BRANCHRUN_APP_ID": "7", "BRANCHRUN_APP_KEY_FILE": str(path)}
