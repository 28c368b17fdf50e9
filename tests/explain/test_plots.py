import json

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

from aram_integrations import Engine, InputError, OptionError
from aram_integrations.evaluation import evaluate
from aram_integrations.explain import plots
from aram_integrations.guidance import AdaptiveSNR
from tests.explain.reports import report, token

NOT_A_FORMULA = r"_$\nonsense{$"


def step(scales, *committed):
    values = list(scales.values())
    columns = {"scale": values, "signal": None, "noise": [10 * value for value in values]}
    return {"positions": list(scales), "committed": list(committed), **columns}


TWO_STEPS = report(
    [token("a"), token("\n")],
    trace=[step({0: 0.1, 1: 0.2, 2: 0.3, 3: 1.0}, 1, 3), step({0: 0.6, 2: 0.8}, 0, 2)],
)
ONE_STEP = report([token(NOT_A_FORMULA)], trace=[step({0: 0.2}, 0)])


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.fixture
def engine(scripted):
    beliefs = {"Lyon": 0.7, "Nice": 0.3}
    return Engine(scripted(lambda p: beliefs if "Lyon" in p else "Paris"), max_tokens=8)


def test_a_trajectory_averages_positions_and_then_the_replies_that_reach_a_step():
    [axes] = plots.trajectory({"both": [TWO_STEPS, ONE_STEP], "one": [ONE_STEP]}).axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[1, (0.4 + 0.2) / 2], [2, 0.7]])
    np.testing.assert_allclose(axes.lines[1].get_xydata(), [[1, 0.2]])
    band = axes.collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 1, 1].round(6)) == {0.2, 0.4}
    assert texts(axes.figure.legends[0].texts) == ["both (n = 2)", "one (n = 1)"]


def test_the_heat_map_ends_at_the_end_token_and_marks_each_commit():
    axes = plots.heat_map(TWO_STEPS).axes[0]
    cells = axes.images[0].get_array().filled(-1)
    np.testing.assert_allclose(cells, [[0.1, 0.2, 0.3], [0.6, -1, 0.8]])
    assert axes.lines[0].get_xydata().tolist() == [[1, 1], [0, 2], [2, 2]]
    assert texts(axes.get_xticklabels()) == ["a", r"\n", "(end)"]


def test_a_trace_alone_is_enough_even_over_several_blocks(engine):
    reply = engine.generate("Where?", context=["Lyon"], trace=True, block_size=2)
    axes = plots.heat_map(reply, "signal").axes[0]
    assert sorted(axes.lines[0].get_xdata()) == list(range(reply.output_tokens + 1))


def test_each_noise_proxy_gets_a_column(engine):
    names = ["variance", "conditional-entropy"]
    replies = [
        engine.generate("Where?", context=["Lyon"], trace=True, guidance=AdaptiveSNR(noise=name))
        for name in names
    ]
    axes = plots.noise_proxies({"Gold": replies}).axes
    assert [each.get_title() for each in axes[:2]] == names
    drawn = [each.lines[0].get_ydata()[0] for each in axes]
    first = [reply.report["trace"][0] for reply in replies]
    assert drawn == pytest.approx([np.mean(s[v]) for v in ("noise", "scale") for s in first])


def test_methods_are_compared_from_an_evaluation(engine, tmp_path):
    rows = [{"question": "Where?", "answers": [a], "passages": ["Lyon"]} for a in ("Lyon", "Rome")]
    file = tmp_path / "towns.jsonl"
    file.write_text("\n".join(map(json.dumps, rows)))
    evaluation = json.loads(json.dumps(evaluate(engine, file, "none,rag", output=str(tmp_path))))
    [axes] = plots.method_comparison(evaluation).axes
    assert axes.get_title() == "towns (2 rows)"
    assert texts(axes.get_yticklabels()) == ["none", "rag"]
    assert [bar.get_width() for bar in axes.patches] == [0, 50]
    ends = axes.collections[1].get_segments()[0][:, 0]
    assert ends.tolist() == evaluation["results"][1]["em_interval"]


def test_dollar_signs_stay_text_and_a_notebook_gets_a_picture():
    result = {"dataset": NOT_A_FORMULA, "guidance": NOT_A_FORMULA, "n": 1}
    for figure in (
        plots.heat_map(ONE_STEP),
        plots.trajectory({NOT_A_FORMULA: [ONE_STEP]}),
        plots.method_comparison({"results": [result | {"em": 99, "em_interval": [90, 100]}]}),
    ):
        assert "image/png" in DisplayFormatter().format(figure)[0]


@pytest.mark.parametrize(
    ("draw", "error", "advice"),
    [
        (lambda: plots.heat_map(report()), InputError, "trace=True"),
        (lambda: plots.heat_map(ONE_STEP, "signal"), InputError, "no signal to draw"),
        (lambda: plots.heat_map(ONE_STEP, "scales"), OptionError, "Did you mean 'scale'"),
        (lambda: plots.trajectory([ONE_STEP]), InputError, "by label"),
        (lambda: plots.trajectory({"Gold": ONE_STEP}), InputError, "by label"),
        (lambda: plots.noise_proxies({"Gold": []}), InputError, "by label"),
        (lambda: plots.method_comparison("results.json"), InputError, "json.load"),
        (lambda: plots.method_comparison({}, "recall"), OptionError, "Known: em, f1"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_advice(draw, error, advice):
    with pytest.raises(error, match=advice):
        draw()
