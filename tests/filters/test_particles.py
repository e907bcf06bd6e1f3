import numpy as np
import pytest
from scipy import stats

from fusiond.config import ConfigError, load_config
from fusiond.config.filter import PROPOSALS, RESAMPLERS
from fusiond.filters.particle import draws, resampling
from fusiond.filters.particle.filter import COUNT
from fusiond.jit import compiled
from tests.filters import textbook
from tests.filters.problems import circle, observe, particles, rms, straight, wander

X0, P0 = np.array([20.0, -10.0, 3.0, 4.0]), np.diag([0.05, 0.05, 0.5, 0.5])


def linear_problem(weight=1.0, count=10):
    random = np.random.default_rng(0)
    truth = wander(X0, textbook.constant_velocity(0.2, 4.0), count, random)
    return observe(truth, 0.2, random, ("lidar",), weight=weight)


def distances(run, kalman):
    """The RMS errors of mean and covariance, in the Kalman filter's standard deviations."""
    whiten = np.linalg.inv(np.linalg.cholesky(kalman.P))
    spread = whiten @ run.P @ whiten.transpose(0, 2, 1) - np.eye(4)
    return np.array([rms(whiten @ (run.x - kalman.x)[..., None]), rms(spread[..., None])])


@pytest.mark.parametrize("proposal", PROPOSALS)
@pytest.mark.parametrize(("moves", "regularise"), [(0, False), (2, False), (0, True), (2, True)])
@pytest.mark.parametrize("noise", [{"accel_density": 4.0}, {"accel_std": 4.0}], ids=["white", "singular"])
def test_converges_on_the_kalman_filter(proposal, moves, regularise, noise):
    problem = linear_problem()
    kalman = problem.run(noise, X0, P0)

    def error(count, seeds):
        parts = {"count": count, "proposal": proposal, "moves": moves, "regularise": regularise}
        each = (particles(**parts, seed=seed) for seed in range(seeds))
        return np.mean([distances(problem.run(settings | noise, X0, P0), kalman) for settings in each], 0)

    few, many = error(500, 12), error(50_000, 3)
    assert (many < 0.05).all()
    assert (many < few / 4).all()  # a hundred times the particles: a tenth of the error


@pytest.mark.parametrize("proposal", PROPOSALS)
@pytest.mark.parametrize("moves", [0, 2])
def test_nears_the_kalman_filter_in_the_whole_tracker(proposal, moves):
    problem, noise = linear_problem(count=15), {"accel_density": 4.0}
    run, _ = problem.track(particles(count=50_000, proposal=proposal, moves=moves) | noise)
    assert (distances(run, problem.track(noise)[0]) < 0.05).all()


@pytest.mark.parametrize("proposal", PROPOSALS)
@pytest.mark.parametrize("noise", ["gaussian", "student_t"])
def test_moves_keep_the_posterior_of_a_doubted_detection(proposal, noise):
    """The second step only predicts, so it shows the cloud as the moves left it."""
    problem = linear_problem(weight=0.7, count=2)
    problem.steps["z"][0, 0] += 0.5
    problem.steps["weight"][1] = 0.0
    plain, moved = (
        problem.run(particles(count=50_000, noise=noise, **parts) | {"accel_density": 40.0}, X0, P0 / 10)
        for parts in ({}, {"proposal": proposal, "moves": 5, "resample": "always", "regularise": False})
    )
    assert (distances(moved, plain) < 0.02).all()


def test_informed_proposals_need_fewer_particles_for_a_sharp_sensor():
    random, noise = np.random.default_rng(1), {"accel_density": 30.0}
    problem = observe(wander(X0, textbook.constant_velocity(0.3, 30.0), 60, random), 0.3, random, ("lidar",))
    kalman = problem.run(noise, X0, P0)
    bootstrap, extended, unscented = (
        distances(problem.run(particles(count=3000, proposal=proposal) | noise, X0, P0), kalman)[0]
        for proposal in PROPOSALS
    )
    assert max(extended, unscented) < 0.7 * bootstrap


def test_student_t_posterior_matches_numerical_integration():
    problem = observe(np.array([[21.0, -10.0, 0.0, 0.0]]), 1e-9, np.random.default_rng(2), ("lidar",))
    run = problem.run(particles(count=100_000, noise="student_t", dof=3.0), X0, P0)
    _, z, R, _ = problem.measurement(problem.steps[0])
    grid = np.stack(np.meshgrid(*(np.linspace(-2, 2, 201) + centre for centre in X0[:2])), -1).reshape(-1, 2)
    density = stats.multivariate_normal.pdf(grid, X0[:2], P0[:2, :2]) * stats.multivariate_t.pdf(
        grid, z, R, 3
    )
    np.testing.assert_allclose(run.x[0, :2], np.average(grid, 0, density), atol=0.01)
    np.testing.assert_allclose(run.P[0, :2, :2], np.cov(grid.T, aweights=density), atol=0.004)


@pytest.mark.parametrize("proposal", PROPOSALS)
def test_recovers_when_all_weights_vanish(proposal):
    truth = straight(X0, 0.05, 200)
    truth[50:, 0] += 1000.0
    run = observe(truth, 0.05, np.random.default_rng(3), ("lidar",)).run(particles(proposal=proposal), X0, P0)
    assert rms((run.x - truth)[-40:, :2]) < 0.25
    assert run.heads[50, COUNT] == 0
    assert run.heads[-1, COUNT] == 1000


def test_regularising_keeps_a_small_cloud_from_collapsing():
    """With so little process noise, resampled copies would hardly part."""
    noise, random = {"accel_density": 0.001}, np.random.default_rng(5)
    problem = observe(straight(X0, 0.05, 200), 0.05, random, ("lidar",))
    kalman = problem.run(noise, X0, P0)
    plain, regularised = (
        distances(problem.run(particles(count=300, regularise=flag) | noise, X0, P0), kalman)[0]
        for flag in (False, True)
    )
    assert regularised < min(0.7, plain / 2)


def test_the_seed_decides_the_run():
    first, again, other = (linear_problem().run(particles(seed=seed), X0, P0).x for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


def test_kld_sampling_follows_the_spread():
    truth = circle(0.05, 200)
    problem = observe(truth, 0.05, np.random.default_rng(4))
    problem.steps["noise"][100:] *= 100
    settings = particles(count=20_000, kld={"min_count": 100}, resample="always") | {"accel_density": 4.0}
    counts = problem.run(settings, truth[0], P0).heads[:, COUNT]
    assert 100 < np.median(counts[20:100]) < 3000
    assert np.median(counts[150:]) > 4 * np.median(counts[20:100])


def sample(resampler, generator, weights, uniforms, ancestors, normals):
    for row in ancestors:
        resampling.choose(resampler, generator, weights, uniforms, row)
    draws.fill_normal(generator, normals)


def draw(name="systematic", weights=(1.0,), shape=(0, 1), normals=0):
    outputs = np.full(shape, -1), np.zeros(normals)
    generator, weights = np.ones(1, np.uint64), np.array(weights)
    arguments = resampling.build_resampler(name), generator, weights, np.zeros(shape[1]), *outputs
    compiled(sample, arguments)(*arguments)
    return outputs


@pytest.mark.parametrize("name", RESAMPLERS)
@pytest.mark.parametrize("size", [5, 12, 31])
def test_resamplers_are_unbiased(name, size):
    weights, repeats = np.array([0, 7, 0.1, 30, 0, 0, 12.9, 1, 24, 20, 5, 0]) / 100, 40_000
    ancestors, _ = draw(name, weights, (repeats, size))
    copies = (ancestors[..., None] == np.arange(len(weights))).sum(axis=1)
    assert (copies.sum(axis=1) == size).all()
    assert not copies[:, weights == 0].any()
    # A z-test for each particle, at a level of one in ten thousand
    assert (abs(copies.mean(axis=0) - size * weights) <= 3.9 * stats.sem(copies) + 1e-12).all()
    independent = size * weights * (1 - weights)
    if name == "multinomial":
        np.testing.assert_allclose(copies.var(axis=0), independent, rtol=0.2)
    else:
        assert copies.var(axis=0).sum() < 0.8 * independent.sum()
    if name in ("systematic", "residual"):
        assert (copies >= np.floor(size * weights)).all()
    if name == "systematic":
        assert (copies <= np.ceil(size * weights)).all()


def test_normal_draws_are_normal():
    _, normals = draw(normals=4_000_000)
    edges = np.r_[-np.inf, np.linspace(-4.4, 4.4, 177), np.inf]
    expected = len(normals) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(normals, edges)[0], expected).pvalue > 0.001
    assert abs(np.mean(normals[1:] * normals[:-1])) < 4 / np.sqrt(len(normals))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (particles(count=1_000_000), r"particle.count times particle.max_tracks would take \d+ MiB"),
        (particles(count=100, kld={"min_count": 500}), "filter.particle: kld.min_count"),
        (particles(count=3), "filter.particle.count"),
        (particles(resampler="sytematic"), 'filter.particle.resampler: should be "systematic"'),
        (particles(noise="student_t", dof=0.0), "filter.particle.dof"),
        ({"kind": "imm", "motion": "coordinated_turn"}, "leave motion out"),
        ({"states": {"drag": {"std": 1.0, "density": 0.0}}}, "motion names none"),
        ({"motion": "a:b", "states": {"age": {"std": 1.0, "density": 0.0}}}, "states.age"),
    ],
)
def test_what_cannot_work_is_refused_on_loading(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_config({"filter": settings})
