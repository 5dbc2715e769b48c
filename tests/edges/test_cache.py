import os
import sys

import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache

import jaxcount as jc

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="modes and owners are POSIX")


@pytest.fixture(autouse=True)
def restore_settings():
    names = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")
    before = {name: getattr(jax.config, name) for name in names}
    yield
    for name, value in before.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def test_small_kernels_are_kept_in_a_private_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "new"))
    jax.jit(lambda x: x + 1)(1.0)  # the cache must start even after JAX has compiled something
    folder = jc.enable_compilation_cache()
    jax.jit(lambda x: x + 2)(1.0)
    assert folder == tmp_path / "new" / "jaxcount" and any(folder.iterdir())
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("opened", ["outer", "outer/cache"])
def test_a_folder_that_others_can_change_is_refused(tmp_path, opened):
    (tmp_path / "outer/cache").mkdir(parents=True)
    (tmp_path / opened).chmod(0o777)
    with pytest.raises(PermissionError, match="Other users"):
        jc.enable_compilation_cache(tmp_path / "outer/cache")
    assert jax.config.jax_compilation_cache_dir != str(tmp_path / "outer/cache")


def test_another_users_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(PermissionError, match="another user"):
        jc.enable_compilation_cache(tmp_path)
