import pytest
from msgspec.structs import asdict

from streamda.daemon.plans import plans_for
from streamda.fleet.rollout import earlier_model


def started(files, stored=(), akin=False):
    return plans_for(files, list(stored), lambda *_: akin)


def models(plans):
    return {plan.name: (plan.model, plan.previous) for plan in plans if plan.served}


def test_a_rollout_goes_to_some_then_to_all_and_back_and_can_be_repeated():
    (plan,) = started({"cars": "A"})
    first = plan.rolled_out("B", ["gate"])
    assert (first.model, first.exceptions) == ("A", {"gate": "B"})
    assert first.rolled_out("A").exceptions == first.rolled_out("A", ["gate"]).exceptions == {}
    everywhere = first.rolled_out("B")
    assert (everywhere.model, everywhere.previous, everywhere.exceptions) == ("B", "A", {})
    assert everywhere.rolled_out("B") == everywhere
    assert models([everywhere.commanded("A", None, is_file=False)]) == {"cars": ("A", None)}
    assert models([everywhere.commanded("A", None, is_file=True)]) == {"cars": ("A", "B")}


def test_going_back_undoes_a_rollout_that_reached_only_some_daemons():
    behind = started({"cars": "A"})[0].rolled_out("B")
    plans = [asdict(x) | {"fingerprint": x.model} for x in (behind, behind.rolled_out("C"))]
    assert earlier_model(plans) == earlier_model(plans[::-1]) == "B"


@pytest.mark.parametrize(
    ("files", "akin", "expected"),
    [
        ({"cars": "A", "doors": "D"}, False, {"cars": ("B", "A"), "doors": ("D", None)}),
        ({"cars": "B", "doors": "D"}, False, {"cars": ("B", "A"), "doors": ("D", None)}),
        ({"doors": "A", "cars": "D"}, False, {"doors": ("B", "A"), "cars": ("D", None)}),
        ({"cars": "C", "doors": "D"}, False, {"cars": ("C", "B"), "doors": ("D", None)}),
        ({"cars-2": "C", "doors": "D"}, True, {"cars-2": ("C", "B"), "doors": ("D", None)}),
        ({"faces": "F", "doors": "D"}, False, {"faces": ("F", None), "doors": ("D", None)}),
        ({"faces": "F"}, True, {"faces": ("F", None)}),
    ],
)
def test_a_start_knows_a_source_again_by_its_model_its_name_or_its_place(files, akin, expected):
    cars, doors = started({"cars": "A", "doors": "D"})
    assert models(started(files, [cars.rolled_out("B"), doors], akin)) == expected


def test_a_source_that_was_left_out_for_a_while_keeps_its_rollout():
    cars, doors = started({"cars": "A", "doors": "D"})
    without = started({"doors": "D"}, [cars.rolled_out("B"), doors])
    assert models(started({"cars": "A", "doors": "D"}, without))["cars"] == ("B", "A")
