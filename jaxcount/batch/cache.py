"""JAX's persistent compilation cache, in a folder that only its owner can change."""

import os
import stat
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache


def enable_compilation_cache(folder: str | os.PathLike[str] | None = None) -> Path:
    """Keep compiled code on disk, so that later processes start sooner. Returns the folder.

    The setting is JAX's own, so it holds for the whole process. The default folder is `jaxcount`
    in the user's cache folder.

    Raises:
        PermissionError: If another user could write to the folder, and so run code here.
    """
    path = (_default_folder() if folder is None else Path(folder).expanduser()).resolve()
    for each in reversed([path, *path.parents]):
        if not each.is_dir():
            each.mkdir(mode=0o700, exist_ok=True)
    _check_private(path)
    jax.config.update("jax_compilation_cache_dir", os.fspath(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # most kernels take less
    compilation_cache.reset_cache()  # JAX looks at its settings once, when it first compiles
    return path


def _default_folder() -> Path:
    base = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", "")
    return (Path(base) if os.path.isabs(base) else Path.home() / ".cache") / "jaxcount"


def _check_private(path: Path) -> None:
    if os.name == "nt":  # modes mean nothing there, and a user's own folders are private
        return
    remedy = "Compiled code is run from the cache, so choose a folder that is yours alone."
    own = path.stat()
    if own.st_uid != os.getuid():
        raise PermissionError(f"{path} belongs to another user. {remedy}")
    if own.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"Other users can write to {path}. {remedy}")
    for parent in path.parents:  # whoever can write to one can swap the folder for another
        found = parent.stat()
        shared = found.st_mode & stat.S_IWOTH or (
            found.st_mode & stat.S_IWGRP and not _is_own_group(found.st_gid)
        )
        if found.st_uid not in (0, own.st_uid) or (shared and not found.st_mode & stat.S_ISVTX):
            raise PermissionError(f"Other users can replace {path}, through {parent}. {remedy}")


def _is_own_group(gid: int) -> bool:
    """Many systems give each user a group of that name, and make folders writable by it."""
    import grp
    import pwd

    try:
        group = grp.getgrgid(gid)
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return False
    return group.gr_name == user and set(group.gr_mem) <= {user}
