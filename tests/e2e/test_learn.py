import shutil

from harness import (
    BUILD,
    CLIENT,
    FIXTURES,
    FOREIGN,
    GOOD,
    PROGRAM,
    digest_of,
    json_lines,
    loading,
    need,
    python,
)


def digests(warden, baseline=None):
    return {record["digest"] for record in warden.records(baseline)[1:]}


def test_the_file_is_json_lines_in_zstd(real):
    real.learn(python(f"load(read('{GOOD}')); load(b'{GOOD}', 'cuModuleLoad')")).succeeded()
    unpacked = real.plain([need(shutil.which("zstdcat"), "zstd"), real.baseline]).succeeded()
    header, module, kernels = json_lines(unpacked.out)
    assert header == {
        "type": "cuwarden-baseline",
        "version": 1,
        "workload": "train",
        "scheme": "code1",
        "drivers": ["590.48.01"],
        "modules": 1,
        "revocations": 0,
    }
    assert module["digest"] == digest_of(GOOD)
    assert module["sources"] == [{"how": "learn"}, {"how": "learn", "path": str(GOOD)}]
    assert "scale" in kernels["names"]


def test_the_same_loads_give_the_same_bytes(simulated):
    first = simulated.trust(GOOD, FOREIGN).baseline.read_bytes()
    assert simulated.trust(FOREIGN, GOOD, GOOD).baseline.read_bytes() == first


def test_show(simulated):
    shown = (
        simulated.trust(GOOD)("baseline", "show", "--kernels", simulated.baseline).succeeded().out
    )
    for words in ["workload    train", "gpu         sm_90", "1 module, 2 images, 3 kernels"]:
        assert words in shown
    assert digest_of(GOOD) in shown and "expose(void**)" in shown


def test_append_adds_and_its_absence_replaces(simulated):
    simulated.learn(loading(GOOD), "--append").succeeded()
    assert "(1 new)" in simulated.learn(loading(GOOD, FOREIGN), "--append").summary
    assert digests(simulated) == {digest_of(GOOD), digest_of(FOREIGN)}
    assert digests(simulated.trust(FOREIGN)) == {digest_of(FOREIGN)}


def test_ranks_can_append_at_the_same_time(simulated):
    modules = sorted(FIXTURES.glob("sm_*"))
    learn = [PROGRAM, "learn", "--workload", "train", "-o", simulated.baseline, "--append", "--"]
    for rank in [simulated.start([*learn, CLIENT, module]) for module in modules]:
        simulated.finish(rank).succeeded()
    assert digests(simulated) == {digest_of(module) for module in modules}


def test_no_load_writes_nothing(simulated):
    simulated.learn(["true"]).refused(125, "no GPU module", "was not written")
    simulated.learn(["false"]).refused(1, "exited with status 1")
    assert "could not enter" in simulated.learn([BUILD / "tests/launcher-static", "none"]).err
    assert list(simulated.folder.iterdir()) == []


def test_a_bad_end_keeps_the_old_baseline_and_marks_the_new_one(simulated):
    before = simulated.trust(GOOD).baseline.read_bytes()
    result = simulated.learn(python(f"load(read('{FOREIGN}')); os.kill(os.getpid(), 15)"))
    assert result.status == -15
    assert "marked incomplete because the learned command was ended by SIGTERM" in result.summary
    assert simulated.baseline.read_bytes() == before

    simulated.baseline = simulated.folder / "train.baseline.incomplete"
    assert (
        "incomplete  the learned command" in simulated("baseline", "show", simulated.baseline).out
    )
    used = simulated.run(loading(FOREIGN))
    assert used.verdicts == ["known"] and "warning" in used.err


def test_blindness_makes_a_learn_fail(simulated):
    script = f"{CLIENT} {GOOD}; exec {BUILD}/tests/launcher-static none"
    result = simulated.learn(["sh", "-c", script])
    assert result.status == 125 and "did not see all" in result.summary
    assert not simulated.baseline.exists()


def test_an_unreadable_load_is_not_learned(simulated):
    result = simulated.learn(python(f"load(b'garbage'); load(read('{GOOD}'))")).succeeded()
    assert "cuwarden: unreadable" in result.err
    assert digests(simulated) == {digest_of(GOOD)}
    assert simulated.records()[0]["incomplete"] == ["1 loaded module could not be read"]


def test_mistakes_are_found_before_the_command_runs(simulated):
    def learn(workload, output, *flags):
        return simulated("learn", "--workload", workload, "-o", output, *flags, "--", "echo", "ran")

    learn("train", "no/folder").refused(125, "cannot write no/folder")
    learn("train", ".").refused(125, "not a regular file")
    learn("two words", "b").refused(125, "cannot name a workload")
    learn("serve", simulated.trust(GOOD).baseline, "--append").refused(125, 'the workload "train"')
    learn("train", simulated.write("notes", "text"), "--append").refused(125, "not a baseline")
