"""Signatures, against the real cosign and openssl."""

import shutil

import pytest
from harness import FOREIGN, GOOD, INPUTS, loading, need


@pytest.fixture
def warden(real):
    real.scan(GOOD).succeeded()
    real("baseline", "keygen", "key.pem").succeeded()
    real.signature = real.folder / "train.baseline.sig"
    return real


def sign(warden, key="key.pem"):
    return warden("baseline", "sign", warden.baseline, "--key", key)


def check(warden, key="key.pub"):
    return warden("baseline", "verify-signature", warden.baseline, "--trust", key)


def openssl(warden, arguments):
    need(shutil.which("openssl"), "openssl")
    return warden.plain(["sh", "-ec", f"openssl {arguments}"]).succeeded().out


def test_keygen(warden):
    assert (warden.folder / "key.pem").stat().st_mode & 0o777 == 0o600
    assert "P-256" in openssl(warden, "pkey -in key.pem -text -noout")
    warden("baseline", "keygen", "key.pem").refused(2, "never overwritten")


def test_openssl_in_both_directions(warden):
    sign(warden).succeeded()
    openssl(warden, "base64 -d -A -in train.baseline.sig -out der")
    assert "OK" in openssl(warden, "dgst -sha256 -verify key.pub -signature der train.baseline")

    openssl(warden, "ecparam -name prime256v1 -genkey -out theirs.pem")
    openssl(warden, "pkey -in theirs.pem -pubout -out theirs.pub")
    for encode in ("| openssl base64", "| openssl base64 -A", ""):
        openssl(
            warden, f"dgst -sha256 -sign theirs.pem train.baseline {encode} > train.baseline.sig"
        )
        check(warden, "theirs.pub").succeeded()
    sign(warden, "theirs.pem").succeeded()
    check(warden, "theirs.pub").succeeded()


def test_cosign_in_both_directions(warden):
    cosign = need(INPUTS / "cosign/bin/cosign", "cosign")
    warden.env.update(COSIGN_PASSWORD="secret", HOME=str(warden.folder))
    sign(warden).succeeded()
    verify = [cosign, "verify-blob", "--key", "key.pub", "--insecure-ignore-tlog"]
    verify += ["--signature", warden.signature, warden.baseline]
    warden.plain(verify).succeeded()
    warden.scan(FOREIGN).succeeded()
    assert warden.plain(verify).status != 0

    warden.plain([cosign, "generate-key-pair"]).succeeded()
    offline = ["--tlog-upload=false", "--use-signing-config=false", "--new-bundle-format=false"]
    signing = [cosign, "sign-blob", "--yes", "--key", "cosign.key", *offline]
    warden.plain([*signing, "--output-signature", warden.signature, warden.baseline]).succeeded()
    check(warden, "cosign.pub").succeeded()
    sign(warden, "cosign.key").refused(2, "cosign sign-blob")


def refused_everywhere(warden, words):
    warden.run(["echo", "ran"], "--trust", "key.pub").refused(125, words)
    warden("verify", GOOD, "--baseline", warden.baseline, "--trust", "key.pub").refused(2, words)
    check(warden).refused(1, words)


def test_trust_refuses_what_is_unsigned_altered_or_expired(warden):
    refused_everywhere(warden, "not signed")
    sign(warden).succeeded()
    assert warden.run(loading(GOOD), "--trust", "key.pub").verdicts == ["known"]
    assert "sign the baseline again" in warden.scan(GOOD, FOREIGN).err
    refused_everywhere(warden, "signature does not match")

    # Were it parsed first, the message would be that it is no baseline.
    warden.baseline.write_text("garbage")
    refused_everywhere(warden, "signature does not match")

    warden.scan(GOOD, "--expires", "2001-01-01").succeeded()
    sign(warden).succeeded()
    refused_everywhere(warden, "expired at 2001-01-01")
    assert "warning" in warden.run(loading(GOOD)).succeeded().err


@pytest.mark.parametrize("content", ["", "not base64!", "AAAA", "0"])
def test_a_malformed_signature(warden, content):
    warden.signature.write_text(content)
    refused_everywhere(warden, "signature does not match")


def test_key_rotation(warden):
    warden("baseline", "keygen", "new.pem").succeeded()
    for key in ("key.pem", "new.pem"):
        sign(warden, key).succeeded()
        warden.verify(GOOD, "--trust", "key.pub", "--trust", "new.pub").succeeded()
    refused_everywhere(warden, "not trusted")


def test_keys_saved_on_windows_and_encrypted_ones(warden):
    openssl(warden, "pkey -in key.pem -aes256 -passout pass:secret -out locked.pem")
    sign(warden, "locked.pem").refused(2, "CUWARDEN_KEY_PASSWORD")
    warden.env["CUWARDEN_KEY_PASSWORD"] = "secret"
    sign(warden, "locked.pem").succeeded()
    for file in (warden.folder / "key.pub", warden.signature):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    check(warden).succeeded()


def test_wrong_keys(warden):
    openssl(warden, "genpkey -algorithm ed25519 -out other.pem")
    sign(warden, "other.pem").refused(2, "not an ECDSA P-256 key")
    sign(warden, "key.pub").refused(2, "not a private key")
    check(warden, "key.pem").refused(2, "give its public key")
    check(warden, "missing").refused(2, "No such file")
    warden("baseline", "sign", GOOD, "--key", "key.pem").refused(2, "not a baseline")
