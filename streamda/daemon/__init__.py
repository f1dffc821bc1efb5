"""The service: answers cameras, and learns, saves and reports off the path of a reply.

server/ runs in the process that answers cameras, learner/ and storage/ in a second, and front/ in a
third if HTTP is served. The files beside them start these, or are used by several.
"""


def require_posix() -> None:
    """Raise an error in plain words if `service` cannot be imported on this system."""
    try:
        import fcntl  # noqa: F401
        import resource  # noqa: F401
    except ImportError:
        raise OSError(
            "the daemon needs a POSIX system, such as Linux, macOS or WSL; "
            "fit, replay and the client's commands run anywhere"
        ) from None
