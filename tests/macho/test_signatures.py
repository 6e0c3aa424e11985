"""Code signatures are renewed, and certificates are not voided unasked."""

import hashlib

import pytest

import bfdpy
from benchmarks.oracles.macho_edits import complaints, signature_faults
from bfdpy.backends.macho import signature, write_image
from tests.macho.images import SIGNED, opened, user
from tests.macho.tools import saved

ENTITLEMENTS = b"<plist><dict/></plist>"


def signed_with(blobs):
    """The bytes of an image whose signature has these blobs, as codesign would leave it."""
    wrapped = {
        slot: b"\xfa\xde\x71\x71" + (8 + len(data)).to_bytes(4) + data
        for slot, data in blobs.items()
    }
    binary = opened(SIGNED)
    binary.native.sign()
    binary.native.new_signature = made = signature.adhoc_signature("org.example", wrapped)
    made.blobs[0x10001] = wrapped.get(
        signature.SLOT_CERTIFICATE, made.blobs[signature.SLOT_CERTIFICATE]
    )
    del made.blobs[signature.SLOT_CERTIFICATE]
    data = binary.to_bytes()
    at = binary.native.table_span("signature")[0]
    return data[:at] + data[at:].replace(b"\0\1\0\1\0\0", b"\0\1\0\0\0\0", 1)


def test_an_ad_hoc_signature_is_renewed_with_its_entitlements():
    binary = bfdpy.open_binary(signed_with({signature.SLOT_ENTITLEMENTS: ENTITLEMENTS}))
    binary.sections.add("__NEW,__new", b"x" * 50_000)
    found = saved(binary).native.signature
    assert (found.identifier, found.entitlements) == ("org.example", ENTITLEMENTS)
    assert not signature_faults(binary.to_bytes())


def test_a_certificate_is_voided_only_on_request(tmp_path):
    data = signed_with(
        {signature.SLOT_ENTITLEMENTS: ENTITLEMENTS, signature.SLOT_CERTIFICATE: b"CMS"}
    )
    binary = bfdpy.open_binary(data)
    assert binary.to_bytes(rebuild=True) == data and binary.native.signature.certificate == b"CMS"
    binary.rpaths.append("/lib")
    with pytest.raises(bfdpy.SignatureError):
        binary.save(tmp_path / "image")
    assert not list(tmp_path.iterdir())
    again = saved(binary, discard_certificate=True)
    found = again.native.signature
    assert (found.identifier, found.entitlements, found.certificate) == (
        "org.example",
        ENTITLEMENTS,
        None,
    )
    assert not complaints(again.to_bytes())


def test_only_changed_pages_of_a_large_file_are_hashed(monkeypatch):
    monkeypatch.setattr(write_image, "_ALWAYS_REHASHED", 0)
    binary, hashed, new = opened(SIGNED), [], hashlib.new
    binary.rpaths.append("/lib")
    binary.write(binary.sections["__data"].address, b"\xff")
    monkeypatch.setattr(hashlib, "new", lambda *arguments: hashed.append(1) or new(*arguments))
    data = binary.to_bytes()
    assert len(hashed) <= 5 < len(data) // 4096 and not signature_faults(data)


def test_an_embedded_info_plist_is_hashed():
    binary = opened(SIGNED)
    binary.sections.add("__TEXT,__info_plist", b"old", "rodata")
    binary.native.sign()
    binary = saved(binary)
    binary.sections["__info_plist"].data = b"new"
    assert hashlib.sha256(b"new").digest() in saved(binary).native.signature.blobs[0]


@pytest.mark.parametrize("filler", [b"\0", b"x"])
def test_a_blank_or_damaged_signature_can_be_replaced(filler):
    binary = opened(SIGNED)
    start, size = binary.native.table_span("signature")
    binary = bfdpy.open_binary(binary.to_bytes()[:start] + filler * size)
    binary.rpaths.append("/lib")
    is_damaged = filler != b"\0"
    if is_damaged:
        binary.native.sign("a.out")
    again = saved(binary, discard_certificate=is_damaged)
    assert again.native.signature.identifier == "a.out" and not complaints(again.to_bytes())


def test_an_edited_slice_with_a_certificate_has_a_size():
    universal = bfdpy.Universal.new([signed_with({signature.SLOT_CERTIFICATE: b"CMS"})])
    (part,) = universal.slices
    part.binary.strip()
    assert part.size == len(part.binary.to_bytes(discard_certificate=True))


def test_each_slice_is_stripped_edited_and_signed(tmp_path):
    bfdpy.Universal.new([user(SIGNED), user("x86_64-opcodes")]).save(path := tmp_path / "both")
    universal = bfdpy.open(path)
    for binary in universal.binaries():
        binary.strip()
        binary.rpaths.append("/lib")
        binary.native.sign()
    universal.save(path)
    slices = bfdpy.open(path).slices
    assert slices["x86_64"].binary.native.signature.identifier == "both"
    for part in slices:
        assert part.binary.rpaths == ["/lib"] and "_sum" not in part.binary.symbols
        assert not complaints(part.data)
