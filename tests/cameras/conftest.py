from tests.pictures.conftest import *  # noqa: F403
