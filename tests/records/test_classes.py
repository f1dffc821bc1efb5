"""What changes of classes come to, whatever the order in which copies meet."""

import random
from contextlib import suppress

import pytest

from streamda.records.classes import ClassList, merged

PETS = ["cat", "dog", "fox", "Öl"]


def after(outputs, *steps, changes=()):
    for action, *names in steps:
        changes = ClassList(outputs, changes).change(action, names, 0)
    return ClassList(outputs, changes)


def test_names_follow_renames_and_merges_and_a_split_undoes_a_merge():
    steps = [("rename", "fox", "vixen"), ("merge", "vixen", "dog"), ("add", " big\u00a0 owl ")]
    classes = after(PETS, *steps, ("rename", "dog", "Dog"))
    assert classes.of_output == ["cat", "Dog", "Dog", "Öl"]
    assert classes.names == ["cat", "Dog", "Öl", "big owl"]
    assert classes.earlier_names("Dog") == ["fox", "vixen", "dog"]
    assert after(PETS, *steps, ("split", "vixen")).of_output == ["cat", "dog", "vixen", "Öl"]
    assert after(PETS, steps[0], ("rename", "vixen", "fox")).names == PETS


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (("add", "Cat"), "already a class 'cat'"),
        (("add", "o\u0308l"), "already a class 'Öl'"),
        (("add", "fox"), "earlier name of 'dog'"),
        (("add", "unknown"), "row of no class"),
        (("add", " "), "plain text"),
        (("add", "a\x00"), "plain text"),
        (("add", "a" * 101), "plain text"),
        (("rename", "cat", "dog"), "already a class"),
        (("rename", "cat", "fox"), "earlier name"),
        (("rename", "fox", "x"), "now called 'dog'"),
        (("merge", "cat", "dgo"), "no class 'dgo'"),
        (("merge", "cat", "cat"), "into itself"),
        (("split", "cat"), "not an earlier name"),
        (("rename", "cat"), "take two"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(step, reason):
    with pytest.raises(ValueError, match=reason):
        after(PETS, ("merge", "fox", "dog"), step)


def test_two_classes_must_remain():
    with pytest.raises(ValueError, match="two classes"):
        after([0, 1], ("merge", 0, 1))


def test_integers_stay_integers_beside_a_named_class_and_text_stays_text():
    classes = after([0, 1], ("add", "7"), ("add", "ajar"), ("rename", "0", "007"))
    assert classes.names == ["007", 1, 7, "ajar"]
    assert ClassList(["007", "1", "7", "ajar"], classes.changes).names == classes.names
    assert after(["a", "1"], ("add", 7)).names == ["a", "1", "7"]


def test_copies_that_changed_apart_agree_and_leave_no_label_without_a_class():
    rng, names = random.Random(0), [*PETS, "x", "y"]
    for _ in range(200):
        copies, given = [(), ()], set(PETS)
        for time in range(12):
            side, action = rng.randrange(2), rng.choice(["add", "split", "rename", "merge"])
            chosen = rng.sample(names, 1 if action in ("add", "split") else 2)
            with suppress(ValueError):
                copies[side] = ClassList(PETS, copies[side]).change(action, chosen, time // 2)
            given.update(ClassList(PETS, copies[side]).names)
        assert merged(*copies) == merged(copies[1], copies[0], copies[1])
        classes = ClassList(PETS, merged(*copies))
        assert {classes.meant[name] for name in given} == set(classes.names)
