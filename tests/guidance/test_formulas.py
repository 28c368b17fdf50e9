"""Each rule against its source's formula, written out for one position in plain Python."""

from math import exp, log, tanh

import pytest
import torch

from aram_integrations.guidance import (
    CAD,
    COIECD,
    CTMC,
    DCBG,
    DCFG,
    SPREAD,
    AdaCAD,
    AdaptiveSNR,
    CKPlug,
    ClassifierCTMC,
    ConfidenceCFG,
    MaskedPromptCFG,
    StaticCFG,
)

ROWS, SIZE = 24, 40


class Predictions:
    """A step whose branches are random, from flat to peaked."""

    def __init__(self, seed):
        random = torch.Generator().manual_seed(seed)
        self.has_context, self.asked, self.branches = True, [], {}
        for name in ("conditional", "prior", "masked"):
            sharpness = 0.2 + 5 * torch.rand(ROWS, 1, generator=random)
            logits = sharpness * torch.randn(ROWS, SIZE, generator=random)
            self.branches[name] = logits.log_softmax(-1)

    def predict(self, *names):
        self.asked += names
        yield
        return [self.branches[name] for name in names]

    def verdict(self, guidance):
        passes = guidance.scores(self)
        next(passes)
        with pytest.raises(StopIteration) as end:
            next(passes)
        return end.value.value

    def rows(self, other="prior"):
        """Each position's two lists of probabilities."""
        probs = (self.branches[name].double().exp().tolist() for name in ("conditional", other))
        return list(zip(*probs, strict=True))


@pytest.fixture(params=range(3))
def step(request):
    return Predictions(request.param)


def normalised(weights):
    total = sum(weights)
    return [weight / total for weight in weights]


def entropy(probs):
    return -sum(x * log(x) for x in probs)


def kl(a, b):
    return sum(x * log(x / y) for x, y in zip(a, b, strict=True))


def mixed(pc, pp, scale):
    return [log(y) + scale * log(x / y) for x, y in zip(pc, pp, strict=True)]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected).float(), rtol=2e-3, atol=2e-3)


def assert_mixed(guided, rows, scales):
    assert_close(guided.scale, scales)
    assert_close(guided.logits, [mixed(*row, s) for row, s in zip(rows, scales, strict=True)])


def variance(pc, pp):
    gains = [log(x / y) for x, y in zip(pc, pp, strict=True)]
    mean = sum(y * gain for y, gain in zip(pp, gains, strict=True))
    return sum(y * gain**2 for y, gain in zip(pp, gains, strict=True)) - mean**2


NOISES = {
    "conditional-entropy": lambda pc, pp: entropy(pc),
    "prior-entropy": lambda pc, pp: entropy(pp),
    "entropy-gap": lambda pc, pp: abs(entropy(pp) - entropy(pc)),
    "variance": variance,
}


@pytest.mark.parametrize("squash", [True, False])
@pytest.mark.parametrize("noise", NOISES)
def test_aram(step, noise, squash):
    guided = step.verdict(AdaptiveSNR(beta=0.3, lambda_max=1.5, noise=noise, tanh=squash))
    signals = [kl(pc, pp) + kl(pp, pc) for pc, pp in step.rows()]
    noises = [NOISES[noise](*row) for row in step.rows()]
    ratios = [0.3 * s / (n + 1e-6) for s, n in zip(signals, noises, strict=True)]
    assert_close(guided.signal, signals)
    assert_close(guided.noise, noises)
    assert_mixed(guided, step.rows(), [1.5 * (tanh(r) if squash else r) for r in ratios])


@pytest.mark.parametrize(
    ("guidance", "other", "scale"),
    [
        (StaticCFG(), "prior", 1.5),
        (StaticCFG(scale=0.3), "prior", 0.3),
        (CAD(), "prior", 2),
        (CAD(alpha=0.5), "prior", 1.5),
        (MaskedPromptCFG(weight=2), "masked", 3),
        (DCFG(gamma=2.5), "prior", 2.5),
        (DCFG(gamma=2.5, against="masked"), "masked", 2.5),
        (CTMC(gamma=0.5, against="masked"), "masked", 0.5),
    ],
    ids=str,
)
def test_fixed_scales(step, guidance, other, scale):
    assert_mixed(step.verdict(guidance), step.rows(other), [scale] * ROWS)


@pytest.mark.parametrize(
    ("guidance", "branch"),
    [
        (StaticCFG(scale=0), "prior"),
        (StaticCFG(scale=1), "conditional"),
        (CAD(alpha=0), "conditional"),
        (MaskedPromptCFG(weight=0), "conditional"),
        (ConfidenceCFG(weight=0), "conditional"),
        (DCFG(), "conditional"),
        (CTMC(gamma=0, against="masked"), "masked"),
    ],
    ids=str,
)
def test_a_branch_with_no_weight_is_not_run(guidance, branch):
    step = Predictions(0)
    assert step.verdict(guidance).logits is step.branches[branch]
    assert step.asked == [branch]


@pytest.mark.parametrize("other", ["prior", "masked"])
def test_confidence_cfg(step, other):
    scales = [1 + 2 * (1 - max(pc)) for pc, _ in step.rows()]
    assert_mixed(step.verdict(ConfidenceCFG(weight=2, against=other)), step.rows(other), scales)


def test_adacad(step):
    rows, divergences = step.rows(), []
    for pc, pp in rows:
        middle = [(x + y) / 2 for x, y in zip(pc, pp, strict=True)]
        divergences.append(kl(pc, middle) / 2 + kl(pp, middle) / 2)
    assert min(divergences) < 0.55 < max(divergences)
    assert_mixed(step.verdict(AdaCAD()), rows, [1 + d for d in divergences])
    assert_mixed(step.verdict(AdaCAD(floor=0.55)), rows, [1 + max(d, 0.55) for d in divergences])
    pooled = step.verdict(AdaCAD(offset=0, pooled=True))
    assert_mixed(pooled, rows, [sum(divergences) / ROWS] * ROWS)


@pytest.mark.parametrize(("alpha", "threshold"), [(1, 0.25), (0.4, 0.6)])
def test_coiecd(step, alpha, threshold):
    """With the entropy term that our form leaves out."""
    logits, scales = [], []
    for pc, pp in step.rows():
        shift = normalised([exp(-log(x) - entropy(pp)) for x in pc])
        low = [s < min(shift) / threshold for s in shift]
        high = [s > max(shift) * threshold for s in shift]
        own = [alpha + (a and sum(low) > 1 or b) for a, b in zip(low, high, strict=True)]  # noqa: RUF021
        logits.append([mixed(pc, pp, scale)[v] for v, scale in enumerate(own)])
        scales.append(own[logits[-1].index(max(logits[-1]))])
    guided = step.verdict(COIECD(alpha=alpha, threshold=threshold))
    assert set(scales) == {alpha, 1 + alpha}
    assert_close(guided.logits, logits)
    assert_close(guided.scale, scales)


@pytest.mark.parametrize("alpha", ["adaptive", 0.0, 0.3, 1.0])
def test_ck_plug(step, alpha):
    guided, conflicts = step.verdict(CKPlug(alpha=alpha)), 0
    for row, (pc, pp) in enumerate(step.rows()):
        kept = [
            v
            for v in range(SIZE)
            if any(q[v] >= sorted(q)[-10] or q[v] >= 0.01 * max(q) for q in (pc, pp))
        ]
        hc, hp = (entropy(normalised([q[v] for v in kept])) for q in (pc, pp))
        expected, weight = pc, 1
        if hp < 2 * hc:
            conflicts += 1
            total = hc + (1 + abs(hc - hp) / (hc + hp)) * hp
            adaptive = alpha == "adaptive"
            memory, weight = (2 * hc / total, 2 * hp / total) if adaptive else (alpha, 1 - alpha)
            expected = [
                pp[v] ** memory * (pc[v] / pp[v]) ** weight * (v in kept) for v in range(SIZE)
            ]
        assert_close(guided.logits[row].softmax(-1), normalised(expected))
        assert_close(guided.scale[row], weight)
    assert 0 < conflicts < ROWS


@pytest.mark.parametrize("relevance", [1.0, 0.4])
def test_spread(step, relevance):
    c, hidden, question = step.branches["conditional"], step.branches["prior"] + 5, torch.ones(SIZE)
    guided, expected = SPREAD(relevance=relevance).rank(c, hidden, question), []
    for (pc, _), state in zip(step.rows(), hidden.tolist(), strict=True):
        cosine = sum(state) / (SIZE * sum(x * x for x in state)) ** 0.5
        expected.append(relevance / (1 + exp(-cosine)) + (1 - relevance) * max(pc))
    assert guided.logits is c
    assert_close(guided.priority, expected)


def test_d_cfg_leaves_the_chance_of_staying_masked(step):
    guidance = DCFG(gamma=3, ancestral=True)
    assert {guidance.chance(rate, 5) for rate in step.verdict(guidance).rate.tolist()} == {1 / 5}
    assert step.verdict(DCFG(gamma=3)).rate is None


def test_d_cbg_normalises_over_the_tokens_and_the_mask(step):
    guidance = DCBG(classifier=len, gamma=2, ancestral=True)
    gains, stay = step.branches["masked"] / 4 + 1, 4 / 5
    guided = guidance.combine(step.branches["conditional"], gains)
    for row, (pc, _) in enumerate(step.rows()):
        jumps = [(1 - stay) * x * exp(2 * d) for x, d in zip(pc, gains[row].tolist(), strict=True)]
        chance = guidance.chance(guided.rate[row], 5)
        actual = torch.cat([chance * guided.logits[row].softmax(-1), 1 - chance[None]])
        assert_close(actual, normalised([*jumps, stay]))


def test_ctmc_rates(step):
    time, dt, steps_left = 0.6, 0.01, 40
    c, gains = step.branches["conditional"], step.branches["masked"] + 45
    free, steered = CTMC(gamma=1.5), ClassifierCTMC(classifier=len, gamma=2)
    verdicts = step.verdict(free), steered.combine(c, gains)
    assert (2 * gains > 80).any()
    for row, (pc, pp) in enumerate(step.rows()):
        rc, rp = ([x / (1 - time) for x in probs] for probs in (pc, pp))
        expected = (
            [x**1.5 * y**-0.5 for x, y in zip(rc, rp, strict=True)],
            [x * exp(min(2 * d, 80)) for x, d in zip(rc, gains[row].tolist(), strict=True)],
        )
        for guidance, guided, rates in zip((free, steered), verdicts, expected, strict=True):
            assert_close(guided.logits[row].softmax(-1), normalised(rates))
            assert_close(guidance.chance(guided.rate[row], steps_left), sum(rates) * dt)


@pytest.mark.parametrize(
    "guidance",
    [
        *(AdaptiveSNR(noise=noise, tanh=False) for noise in NOISES),
        *(AdaCAD(), COIECD(), CKPlug(), CKPlug(top=1), ConfidenceCFG(), CTMC(gamma=9)),
    ],
    ids=str,
)
def test_certain_branches_give_finite_scores(guidance):
    step = Predictions(0)
    certain = (500 * torch.eye(SIZE)).log_softmax(-1)
    step.branches = {"conditional": certain[[0, 1]], "prior": certain[[0, 2]]}
    columns = vars(step.verdict(guidance)).values()
    assert all(column.isfinite().all() for column in columns if column is not None)
