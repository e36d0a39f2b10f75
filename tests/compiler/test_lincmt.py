import pytest
from model_texts import model_of, run

from covaria.compiler.errors import Refusal
from covaria.compiler.model.lincmt import expanded, structure

# One drug in every naming: CL 2, V 10, Q 3 to a volume of 30, and Q 4 to one of 80.
ONE = ["cl=2; v=10", "CL=2; Vc=10", "k=.2; V1=10", "ke=.2; v=10", "kel=.2; v=10", "K10=.2; v2=10"]
TWO = [
    "cl=2; v=10; q=3; vp=30",
    "cl=2; v1=10; q=3; v2=30",
    "CL=2; V2=10; Q=3; V3=30",
    "cl=2; vc=10; q=3; v2=30",
    "cl=2; v=10; q=3; vss=40",
    "k=.2; v=10; k12=.3; k21=.1",
]
THREE = [
    "cl=2; v=10; q=3; vp=30; q2=4; vp2=80",
    "cl=2; v1=10; q=3; v2=30; q2=4; v3=80",
    "cl=2; v1=10; q2=3; v2=30; q3=4; v3=80",
    "cl=2; v2=10; q3=3; v3=30; q4=4; v4=80",
    "k=.2; v=10; k12=.3; k21=.1; k13=.4; k31=.05",
]


@pytest.mark.parametrize("oral", [False, True])
@pytest.mark.parametrize(
    ("size", "names"), [(i, n) for i, group in enumerate([ONE, TWO, THREE]) for n in group]
)
def test_every_naming_gives_the_mass_balance(size, names, oral):
    model = model_of(names + "; Ka=1.5" * oral, "cp <- linCmt(); cp ~ add(1)")
    values = run(expanded(model), depot=100, central=50, peripheral1=60, peripheral2=80)
    flows = {"peripheral1": 3 * (5 - 60 / 30), "peripheral2": 4 * (5 - 80 / 80)}
    flows = dict(list(flows.items())[:size])
    central = 150 * oral - 2 * 5 - sum(flows.values())
    expected = ({"depot": -150} if oral else {}) | {"central": central} | flows
    assert model.states == tuple(expected)
    assert {x: values[f"d/dt({x})"] for x in model.states} == pytest.approx(expected)
    assert values["cp"] == 5


def test_rate_constants_that_restate_the_flows_are_no_rivals():
    model = model_of("cl=2; v=10; q=3; vp=30", "ke=cl/v; k12=q/v; k21=q/vp; linCmt() ~ add(1)")
    assert structure(model).parameters == ("cl", "v", "vp", "q")


def test_the_last_value_of_a_parameter_counts():
    model = model_of("CL=2; v=10", "cl <- CL; cp <- linCmt(); cl <- 2 * cl; cp ~ add(1)")
    assert run(expanded(model), central=50)["d/dt(central)"] == pytest.approx(-20)


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("v=1", "lacks a clearance"),
        ("cl=1", "lacks a central volume"),
        ("cl=1; v=1; q=1", "lacks a peripheral volume"),
        ("cl=1; v=1; vp=1", "lacks a flow"),
        ("cl=1; v=1; q=1; vp=1; vp2=1", "lacks a flow"),
        ("cl=1; v=1; q2=1; vp2=1", "lacks vp"),
        ("cl=1; v1=1; q=1; v3=1", "numbered between"),
        ("k=1; v=1; k12=1", "lacks k21"),
        ("k=1; v=1; k13=1; k31=1", "lacks k12 and k21"),
        ("cl=1; ke=1; v=1", "ambiguous with cl and ke"),
        ("cl=1; v=1; w=2; ke=cl/w", "ambiguous with cl and ke"),
        ("cl=1; v=1; ke=cl/v; if (x) ke=2", "ambiguous with cl and ke"),
        ("cl=1; CL=1; v=1", "ambiguous with cl and CL"),
        ("cl=1; v=1; vc=1", "ambiguous with v and vc"),
        ("cl=1; v=1; q=1; vp=1; vss=2", "ambiguous with vp and vss"),
        ("k=1; v=1; k12=1; k21=1; q=1", "ambiguous with k12 and q"),
        ("k=1; v=1; k23=1; k32=1", "does not support the name k23"),
        ("v=1; if (x) cl=1", "cl is set in one branch only"),
        ("cl=1; y=linCmt(); v=1", "v is read before it is set"),
        ("cl=1; v=1; y=linCmt(); v=2", "v changes after linCmt"),
        ("cl=1; v=1; d/dt(central) = 1", "belongs to linCmt"),
    ],
)
def test_refusals(statements, words):
    with pytest.raises(Refusal, match=words):
        model_of("a <- 1", statements + "; linCmt() ~ add(a)")
