"""Trains a project's first model on its named crops."""

from streamda.jobs import Progress
from streamda.project.folder import Project


def train_first_model(project: Project, network: bool, progress: Progress) -> None:
    """Fit on the built-in backbone, or with `network` as `streamda fit` does, which needs torch."""
    # The page starts without the `watch` extra, which these need.
    from streamda.pictures.backbone import builtin, loading
    from streamda.pictures.fitting import fit_folders
    from streamda.pictures.training import lower_priority

    if project.model.exists():
        raise ValueError("there is a model already; `streamda refit` trains the next one")
    files = project.source_pictures()
    classes = {file.parent.name for file in files}
    if len(classes) < 2 or len(files) == len(classes):
        raise ValueError("training needs at least two classes, with a few named pictures of each")
    if network:
        lower_priority()
    folders = sorted({file.parents[1] for file in files})
    choice = loading.Choice(None if network else builtin.NAME)
    model = fit_folders(folders, choice=choice, progress=progress, train=network)
    if lost := classes - set(map(str, model.classes)):
        raise ValueError(f"the name {min(lost)!r} is not read as a class beside the others")
    for later in project.models.glob("next*.sda"):  # It was trained from a model that is deleted.
        later.unlink()
    model.save(project.model)
    progress.say(f"Trained on {len(files):,} pictures of {len(classes)} classes.")
