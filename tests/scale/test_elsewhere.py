"""Executors, checkpoints and devices give what a plain run gives."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import jaxcount as jc
from jaxcount.batch import runner
from jaxcount.batch.chunks import plan_chunks
from jaxcount.batch.runner import fit_batch
from jaxcount.data import prepare
from jaxcount.families import POISSON, custom

TABLE = """
import numpy as np
rng = np.random.default_rng(0)
site = np.repeat(np.arange(48), np.tile([8, 30, 70, 130, 220, 350, 560, 900], 6))
x = rng.normal(size=len(site))
table = {"site": site, "x": x, "y": rng.poisson(np.exp(1 + x / 3))}
"""
exec(TABLE, made := {})
table = made["table"]
PROBLEM = prepare("y ~ x", table, by="site", many=True)
N_CHUNKS = len(plan_chunks(PROBLEM))


@pytest.fixture(scope="module")
def plain():
    return fit_batch(POISSON, PROBLEM)


def fit(formula="y ~ x", data=table, family="poisson", **options):
    return jc.fit_many(formula, data, family, by="site", **options).model.estimates


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def own_family(shift=0.0):
    def log_prob(n, mu):
        import jax.numpy as jnp

        return n * jnp.log(mu) - mu + shift

    return custom("own", log_prob, {"count": "log"})


class Counting(Executor):
    """Runs each task at once, after a trip through pickle, and counts the results not collected."""

    _max_workers = 1

    def __init__(self):
        self.sent, self.out, self.most_out = [], 0, 0

    def submit(self, task):
        self.sent.append(pickle.loads(pickle.dumps(task)))
        self.out += 1
        self.most_out = max(self.most_out, self.out)
        future, result = Future(), self.sent[-1]()
        future.set_result(result)

        def collect():
            self.out -= 1
            return result

        future.result = collect
        return future


def test_serial_and_threaded_runs_agree(plain, monkeypatch):
    for cores in (1, 3):
        monkeypatch.setattr(runner, "cores", lambda cores=cores: cores)
        assert_same(fit(), plain)
    with ThreadPoolExecutor(2) as pool:
        assert_same(fit(executor=pool), plain)


def test_each_chunk_is_sent_once_and_few_are_out(plain):
    executor = Counting()
    assert_same(fit(executor=executor), plain)
    assert sum(len(task.observations.counts) for task in executor.sent) == len(PROBLEM)
    assert N_CHUNKS == 8 and executor.most_out == 2


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_process_pool_works_after_jax_has_run(plain, method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert_same(fit(executor=pool), plain)
        with pytest.raises(ValueError, match="cannot pickle the family 'own'"):
            fit(family=own_family(), executor=pool)


def test_dask_outlives_a_worker_and_keeps_one_copy_of_a_family(plain, tmp_path):
    distributed = pytest.importorskip("distributed")

    class Dies(distributed.WorkerPlugin):
        """Kills the first worker to start on a task."""

        def transition(self, key, start, finish, **_):
            if finish == "executing" and not (tmp_path / "died").exists():
                try:
                    (tmp_path / "died").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    def listening_on():
        import psutil

        return {x.laddr.ip for x in psutil.Process().net_connections() if x.status == "LISTEN"}

    def families_held():
        from jaxcount.batch import worker

        return len(worker._received)

    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            local_directory=str(tmp_path),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert all(hosts == {"127.0.0.1"} for hosts in client.run(listening_on).values())
        client.register_plugin(Dies())
        assert_same(fit(executor=client), plain)
        assert (tmp_path / "died").exists()
        own = own_family()
        for executor in (client, client.get_executor()):
            estimates = fit(family=own, executor=executor)
            np.testing.assert_allclose(estimates.coefficients, plain.coefficients, atol=1e-7)
        assert max(client.run(families_held).values()) == 1


def test_a_killed_run_resumes_where_it_stopped(plain, tmp_path):
    script = f"""{TABLE}
import os, signal, sys
import jaxcount as jc

def replace_thrice(*paths, done=[], replace=os.replace):
    if len(done) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    done.append(replace(*paths))

os.replace = replace_thrice
jc.fit_many("y ~ x", table, "poisson", by="site", checkpoint=sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    for left in (N_CHUNKS - 3, 0):
        executor = Counting()
        assert_same(fit(checkpoint=tmp_path, executor=executor), plain)
        assert len(executor.sent) == left


def test_damaged_chunks_are_made_again_and_other_files_are_left_alone(plain, tmp_path):
    others = [tmp_path / name for name in ("chunk-0.npz", "jaxcount-notes", "a.partial")]
    for path in others:
        path.write_text("mine")
    fit(checkpoint=tmp_path)
    cut, empty, flipped, pickled, *_ = sorted(tmp_path.glob("*/*.npz"))
    cut.write_bytes(cut.read_bytes()[:-100])
    empty.write_bytes(b"")
    with np.load(flipped) as saved:
        loglik = saved["loglik"].tobytes()
    flipped.write_bytes(flipped.read_bytes().replace(loglik, loglik[::-1]))
    np.savez(pickled, datasets=np.array([{}]))
    executor = Counting()
    assert_same(fit(checkpoint=tmp_path, executor=executor), plain)
    assert len(executor.sent) == 4
    with pytest.raises(ValueError, match="is a file"):
        fit(checkpoint=others[0])
    assert [path.read_text() for path in others] == ["mine"] * 3


def test_a_checkpoint_of_anything_else_is_refused(tmp_path):
    fit(checkpoint=tmp_path)
    before = sorted(tmp_path.rglob("*"))
    one_more = table | {"y": table["y"] + (np.arange(len(table["y"])) == 5)}
    for changed, reason in (
        ({"data": one_more}, "other data"),
        ({"formula": "y ~ 1"}, "other data"),
        ({"offset": "x"}, "other data"),
        ({"family": "nb2"}, "another family"),
    ):
        with pytest.raises(ValueError, match=reason):
            fit(checkpoint=tmp_path, **changed)
    for options in ({"ridge": np.ones(2)}, {"start": np.zeros((48, 2))}):
        with pytest.raises(ValueError, match="other options"):
            fit_batch(POISSON, PROBLEM, checkpoint=tmp_path, **options)
    assert sorted(tmp_path.rglob("*")) == before


def test_an_edited_family_is_refused_and_a_comparison_shares_one_folder(tmp_path):
    families = [own_family(), "poisson"]
    first = jc.compare("y ~ x", table, families, by="site", checkpoint=tmp_path).table()
    again = jc.compare("y ~ x", table, families, by="site", checkpoint=tmp_path).table()
    assert first.equals(again) and len(list(tmp_path.iterdir())) == 2
    with pytest.raises(ValueError, match="other options"):
        fit(family=own_family(shift=1.0), checkpoint=tmp_path)


def test_several_devices_agree_with_the_plain_run_and_compile_once():
    script = """
import jax, numpy as np
import jaxcount as jc
from jaxcount.batch import devices

traces, estimate = [], devices.estimate
devices.estimate = lambda *a, **k: traces.append(a[1].counts.shape) or estimate(*a, **k)
rng = np.random.default_rng(0)
for number in (13, 19):
    site = np.repeat(np.arange(number), rng.integers(18, 30, number))
    x, t = rng.normal(size=len(site)), rng.uniform(1, 2, len(site))
    y = rng.poisson(t * np.exp(1 + x / 3)) * (site != 2)
    table = {"site": site, "x": x, "y": y, "t": t}
    here, there = (
        jc.fit_many("y ~ x", table, "poisson", by="site", exposure="t", devices=on)
        for on in (None, jax.devices())
    )
    assert list(here.stats().status) == list(there.stats().status)
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(there.table()[name], here.table()[name], atol=1e-9)
assert len(jax.devices()) == 3 and traces == [(8, 32)], traces
assert not jax.config.jax_enable_x64
"""
    forced = {"XLA_FLAGS": "--xla_force_host_platform_device_count=3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-Wignore", "-c", script], env=os.environ | forced, check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"executor": "dask"}, "cannot run tasks"),
        ({"executor": ThreadPoolExecutor}, "cannot run tasks"),
        ({"executor": Counting(), "devices": "cpu"}, "not both"),
        ({"devices": "abacus"}, "no 'abacus' device"),
        ({"devices": []}, "names no devices"),
        ({"checkpoint": True}, "not a path"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)
