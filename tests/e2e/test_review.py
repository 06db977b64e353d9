"""`baseline diff`, `merge`, `approve` and `revoke`."""

import pytest
from containers import installed_wheel
from formats import fatbin_entries, flip_bit, make_fatbin
from harness import FIXTURES, FOREIGN, GOOD, ROOT, digest_of, json_lines, loading

DEMO = ROOT / "demo/modules"
CUBIN = FIXTURES / "sm_90.cubin"
WHY = ["--by", "platform-team", "--reason", "reviewed"]
# It has mining traits, so its file alone would be refused.
NAMED = [FOREIGN, digest_of(FOREIGN)]


def edit(warden, command, *arguments):
    return warden("baseline", command, warden.baseline, *arguments)


def scan_as(warden, name, *arguments):
    warden.scan(*arguments).succeeded()
    return warden.baseline.rename(warden.folder / name)


@pytest.fixture
def upgrade(cuwarden):
    def environment(version, modules):
        files = installed_wheel(
            "torch", version, {f"torch/{i}.so": m for i, m in enumerate(modules)}
        )
        files |= installed_wheel("blas", "3", {"blas.so": (FIXTURES / "sm_35.cubin").read_bytes()})
        return scan_as(
            cuwarden, version, cuwarden.write_tree(f"env-{version}", files), "--release", version
        )

    read = [
        DEMO / "model.fatbin",
        DEMO / "model-tampered.fatbin",
        DEMO / "scanner-style.ptx",
        FOREIGN,
    ]
    model, new_model, dropped, added = (file.read_bytes() for file in read)
    data_differs = flip_bit(CUBIN.read_bytes(), ".nv.global.init")
    old = environment("2.5.1", [model, CUBIN.read_bytes(), dropped])
    return old, environment("2.6.0", [new_model, data_differs, added])


def test_diff_reads_by_package(cuwarden, upgrade):
    assert cuwarden("baseline", "diff", *upgrade).succeeded().out == (
        "Baseline of train, release 2.5.1 → 2.6.0\n\n"
        "Review first:\n\n"
        f"- New mining traits in {cuwarden.folder}/env-2.6.0/torch/2.so (torch 2.6.0)\n"
        "  - search_nonce(unsigned int, unsigned int, unsigned int\\*): "
        "rounds of rotations and XORs, as in a hash function\n"
        f"  - the module {digest_of(FOREIGN)} is not approved\n\n"
        "All changes:\n\n"
        "- torch 2.5.1 → 2.6.0: 2 modules replaced (1 where only data differs), 1 added, "
        "1 removed; 1 kernel new, 1 changed, 5 the same, 1 gone\n"
        "- The same GPU code: blas 3\n"
    )
    assert "  - changed: update_weights(" in cuwarden("baseline", "diff", "--kernels", *upgrade).out
    assert cuwarden("baseline", "diff", "--exit-code", *upgrade).status == 1
    assert cuwarden("baseline", "diff", "--exit-code", upgrade[0], upgrade[0]).status == 0


def test_diff_as_json(cuwarden, upgrade):
    first, miner, blas, torch = json_lines(cuwarden("baseline", "diff", "--json", *upgrade).out)
    assert first["review"] == {"unapproved": 1, "same_traits": 0, "unsearched": 0}
    assert (miner["type"], miner["digest"]) == ("mining_traits", digest_of(FOREIGN))
    assert miner["mining_traits"] == cuwarden.inspect(FOREIGN)[0]["mining_traits"]
    assert miner["source"]["package"] == "torch"
    assert (first["same"], first["old"]["release"], blas["modules"]["same"]) == (False, "2.5.1", 1)
    assert torch == {
        "type": "package",
        "name": "torch",
        "old_versions": ["2.5.1"],
        "new_versions": ["2.6.0"],
        "modules": {
            "same": 0,
            "replaced": 2,
            "equivalent": 0,
            "only_data": 1,
            "added": 1,
            "removed": 1,
        },
        "kernels": {"same": 5, "changed": 1, "added": 1, "removed": 1},
        "added_archs": [],
        "removed_archs": [],
    }


def test_diff_shows_decisions_and_cannot_be_used_to_hide_lines(cuwarden):
    old = scan_as(cuwarden, "old", GOOD)
    cuwarden.scan(GOOD, cuwarden.write("<!--.cubin", CUBIN.read_bytes())).succeeded()
    edit(cuwarden, "approve", *NAMED, *WHY).succeeded()
    edit(cuwarden, "revoke", DEMO / "model.fatbin", *WHY).succeeded()
    shown = cuwarden("baseline", "diff", old, cuwarden.baseline).out
    assert f"- Approved {digest_of(FOREIGN)}, by platform-team: reviewed\n" in shown
    assert f"- Revoked {digest_of(DEMO / 'model.fatbin')}" in shown
    assert "- \\<!--.cubin: 1 module added" in shown
    assert "No longer revoked" in cuwarden("baseline", "diff", cuwarden.baseline, old).out


def test_an_approval_records_who_why_and_until_when(real):
    real.scan(GOOD).succeeded()
    edit(real, "approve", DEMO / "model.fatbin", *WHY, "--until", "2999-01-31").succeeded()
    edit(real, "approve", *NAMED, *WHY, "--until", "2001-01-31").succeeded()
    (source,) = real.sources()[digest_of(DEMO / "model.fatbin")]
    assert (source["by"], source["reason"]) == ("platform-team", "reviewed")
    assert source["until"] == "2999-01-31T23:59:59.999Z"
    result = real.run(loading(DEMO / "model.fatbin", DEMO / "model-rebuilt.fatbin", FOREIGN))
    assert result.verdicts == ["known", "equivalent", "unknown"]
    assert "approval has run out" in result.err


def test_an_approval_by_digest_does_not_outrank_a_revocation(real):
    real.scan(DEMO / "model.fatbin").succeeded()
    rebuilt = DEMO / "model-rebuilt.fatbin"
    edit(real, "approve", digest_of(rebuilt), digest_of(FOREIGN), *WHY).succeeded()
    edit(real, "revoke", DEMO / "model.fatbin", *WHY).succeeded()
    assert real.run(loading(FOREIGN, rebuilt)).verdicts == ["known", "revoked"]


def test_a_revocation_holds_for_copies_and_survives(real):
    model, rebuilt = DEMO / "model.fatbin", DEMO / "model-rebuilt.fatbin"
    trusting = scan_as(real, "trusting", model, rebuilt, GOOD)
    real.scan(model).succeeded()
    edit(real, "revoke", digest_of(model)[:20], *WHY).succeeded()
    one_image = real.write("one.cubin", fatbin_entries(model.read_bytes())[0].payload)

    def verdicts():
        return real.run(loading(model, rebuilt, one_image, GOOD)).verdicts

    real("baseline", "merge", trusting, real.baseline, "-o", real.baseline).succeeded()
    assert verdicts() == ["revoked"] * 3 + ["known"]
    assert real.verify(rebuilt).verdicts == ["revoked"]
    assert "kept the 1 revocation" in real.scan(model, GOOD).err
    assert verdicts() == ["revoked"] * 3 + ["known"]
    edit(real, "approve", rebuilt, *WHY).refused(2, "was revoked by platform-team")
    edit(real, "revoke", "--undo", model).succeeded()
    assert verdicts() == ["known", "equivalent", "equivalent", "known"]


def test_a_revocation_covers_only_code_and_warns_of_sharing(cuwarden, cuda_home):
    cuwarden.write("empty.cu", "")
    cuwarden.plain([cuda_home / "bin/nvcc", "-fatbin", "-arch=sm_90", "empty.cu"]).succeeded()
    empty, foreign, good = (
        fatbin_entries(file.read_bytes())
        for file in (cuwarden.folder / "empty.fatbin", FOREIGN, GOOD)
    )
    modules = {"bad": foreign + empty, "innocent": good + empty, "sharer": good + foreign[:1]}
    files = [cuwarden.write(name, make_fatbin(entries)) for name, entries in modules.items()]
    cuwarden.scan(*files).succeeded()
    told = edit(cuwarden, "revoke", "bad", *WHY).succeeded().err
    assert "also revokes 1 other module" in told and digest_of(files[2]) in told
    assert cuwarden.verify(*files).verdicts == ["revoked", "known", "revoked"]
    edit(cuwarden, "revoke", "empty.fatbin", *WHY).refused(2, "none of the images holds code")


def test_merge_keeps_the_highest_serial_and_the_earliest_expiry(cuwarden):
    one = scan_as(
        cuwarden, "one", GOOD, "--release", "r", "--serial", "7", "--expires", "2999-06-01"
    )
    two = scan_as(
        cuwarden, "two", FOREIGN, "--release", "r", "--serial", "3", "--expires", "2998-06-01"
    )
    cuwarden("baseline", "merge", one, two, "-o", "a").succeeded()
    cuwarden("baseline", "merge", two, one, "-o", "b").succeeded()
    header = cuwarden.records("a")[0]
    assert (header["release"], header["serial"], header["modules"]) == ("r", 7, 2)
    assert header["expires"].startswith("2998-06-01")
    assert digest_of(cuwarden.folder / "a") == digest_of(cuwarden.folder / "b")

    cuwarden(
        "baseline", "merge", one, "--workload", "serve", "--expires", "never", "-o", "c"
    ).succeeded()
    assert "expires" not in cuwarden.records("c")[0]
    cuwarden("baseline", "merge", one, "c", "-o", "d").refused(2, '"train" and "serve"')


def test_mistakes_change_nothing(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    before = cuwarden.baseline.read_bytes()
    edit(cuwarden, "approve", FOREIGN, "--by", "x").refused(2, "--reason")
    edit(cuwarden, "approve", FOREIGN, *WHY, "--until", "01/02/2030").refused(2, "2030-01-31")
    edit(cuwarden, "approve", FOREIGN, "missing", *WHY).refused(2, "missing")
    edit(cuwarden, "revoke", "sha256:abc", *WHY).refused(2, "not a whole digest")
    edit(cuwarden, "revoke", "--undo", GOOD).refused(2, "no such revocation")
    cuwarden.scan(FOREIGN, "--serial", "-1").refused(2, "--serial")
    assert cuwarden.baseline.read_bytes() == before


def test_a_list_of_revoked_digests_covers_rebuilds_that_another_baseline_vouches_for(cuwarden):
    trusting = scan_as(cuwarden, "trusting", DEMO / "model.fatbin")
    cuwarden.scan(GOOD).succeeded()
    edit(cuwarden, "revoke", digest_of(DEMO / "model.fatbin"), *WHY).succeeded()
    rebuilt = DEMO / "model-rebuilt.fatbin"
    assert cuwarden.verify(rebuilt, "--baseline", trusting).verdicts == ["revoked"]
    cuwarden("baseline", "merge", trusting, "-o", cuwarden.baseline).succeeded()
    assert cuwarden.verify(rebuilt).verdicts == ["revoked"]


def test_an_approval_can_be_shortened_and_withdrawn(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    for change in ([*WHY, "--until", "2001-01-01"], ["--undo"]):
        edit(cuwarden, "approve", *NAMED, *WHY).succeeded()
        assert cuwarden.verify(FOREIGN).verdicts == ["known"]
        edit(cuwarden, "approve", *NAMED, *change).succeeded()
        assert cuwarden.verify(FOREIGN).verdicts == ["unknown"]
    edit(cuwarden, "approve", *NAMED, *WHY).succeeded()
    assert "the 1 approval of the old" in cuwarden.scan(GOOD).err


def test_diff_sees_through_a_renamed_file(cuwarden):
    old = scan_as(cuwarden, "old", DEMO / "model.fatbin")
    new = scan_as(cuwarden, "new", DEMO / "model-tampered.fatbin")
    assert "0 kernels new, 1 changed" in cuwarden("baseline", "diff", old, new).out
    cuwarden.scan(cuwarden.write("renamed", (DEMO / "model.fatbin").read_bytes())).succeeded()
    assert cuwarden("baseline", "diff", "--exit-code", old, cuwarden.baseline).status == 0


def test_one_deny_list_does_not_replace_another(cuwarden):
    cuwarden.scan(GOOD).succeeded()
    for name, module in ("a", GOOD), ("b", CUBIN), ("b", FIXTURES / "sm_100.cubin"):
        cuwarden("baseline", "revoke", name, module, "--workload", "deny", *WHY).succeeded()
    assert cuwarden.verify(GOOD, "--baseline", "a", "--baseline", "b").verdicts == ["revoked"]


def test_a_deny_list_is_made_by_its_first_revocation(cuwarden):
    model, rebuilt = DEMO / "model.fatbin", DEMO / "model-rebuilt.fatbin"
    cuwarden.scan(model, GOOD).succeeded()

    def revoke(*arguments):
        return cuwarden("baseline", "revoke", "deny.baseline", *arguments, *WHY)

    revoke(model).refused(2, "deny.baseline", "--workload")
    revoke(model, "--workload", "not a name").refused(2, "cannot name a workload")
    revoke(model, "--workload", "train", "--undo").refused(2, "no such revocation")
    assert not (cuwarden.folder / "deny.baseline").exists()

    assert "warning" not in revoke(model, "--workload", "train").succeeded().err
    header, revocation = cuwarden.records("deny.baseline")
    assert (header["workload"], header["serial"], header["modules"]) == ("train", 1, 0)
    assert revocation["digest"] == digest_of(model)
    # It applies beside the workload's own baseline, and is no later edition of that.
    verdicts = cuwarden.verify(rebuilt, GOOD, "--baseline", "deny.baseline").verdicts
    assert verdicts == ["revoked", "known"]

    revoke(GOOD, "--workload", "serve").refused(2, '"train", not "serve"')
    revoke(GOOD, "--workload", "train").succeeded()
    assert cuwarden.records("deny.baseline")[0]["serial"] == 2
    cuwarden("baseline", "revoke", "b", GOOD, "--workload", "all", "--serial", 7, *WHY).succeeded()
    assert cuwarden.records("b")[0]["serial"] == 7
