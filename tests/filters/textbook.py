"""Slow and obvious numpy filters, sharing no code with fusiond. Sensors are dictionaries of their pose."""

import numpy as np
from scipy.linalg import block_diag, expm
from scipy.stats import multivariate_normal

AT_ORIGIN = {"x": 0.0, "y": 0.0, "yaw": 0.0, "vx": 0.0, "vy": 0.0}


def wrapped(angle):
    return np.arctan2(np.sin(angle), np.cos(angle))


def in_sensor_frame(x, pose):
    c, s = np.cos(pose["yaw"]), np.sin(pose["yaw"])
    turn = np.array([[c, s], [-s, c]])
    return turn @ (x[:2] - [pose["x"], pose["y"]]), turn @ (x[2:4] - [pose["vx"], pose["vy"]])


def lidar(x, pose=AT_ORIGIN):
    return in_sensor_frame(x, pose)[0]


def radar(x, pose=AT_ORIGIN):
    p, v = in_sensor_frame(x, pose)
    rho = np.sqrt(p @ p)
    # To first order in an imaginary part, which `jacobian` needs and arctan2 refuses.
    phi = np.arctan2(p[1].real, p[0].real)
    if np.iscomplexobj(p):
        phi = phi + 1j * (p[0].real * p[1].imag - p[1].real * p[0].imag) / rho.real**2
    return np.array([rho, phi, p @ v / rho])


def jacobian(f, x):
    """By complex steps, which are exact to rounding."""
    return np.array([f(x + 1e-30j * step).imag / 1e-30 for step in np.eye(len(x))]).T


def minus(a, b, angle):
    difference = a - b
    if angle:
        difference[..., 1] = wrapped(difference[..., 1])
    return difference


def integrators(order, dt, density):
    """F and Q of white noise integrated `order` times on each of two axes, by Van Loan's method."""
    A, noise = np.eye(order, k=1), np.zeros((order, order))
    noise[-1, -1] = density
    both = expm(dt * np.block([[-A, noise], [0 * A, A.T]]))
    F = both[order:, order:].T
    return np.kron(F, np.eye(2)), np.kron(F @ both[:order, order:], np.eye(2))


def constant_velocity(dt, density=0.0, std=0.0):
    """A motion model is f and Q."""
    F, Q = integrators(2, dt, density)
    G = np.kron([[dt * dt / 2], [dt]], np.eye(2))
    return (lambda x: F @ x), Q + std**2 * G @ G.T


def constant_acceleration(dt, density, jerk_density):
    F, Q = integrators(3, dt, jerk_density)
    return (lambda x: F @ x), Q + block_diag(integrators(2, dt, density)[1], 0, 0)


def coordinated_turn(dt, density, turn_std, turn_density):
    kept = np.exp(-dt * turn_density / (2 * turn_std**2))

    def f(x):
        rates = np.eye(4, k=2) + x[4] * block_diag(0, 0, [[0, -1], [1, 0]])
        term, moved = x[:4], x[:4]
        for power in range(1, 30):  # the series of the matrix exponential
            term = rates @ term * dt / power
            moved = moved + term
        return np.append(moved, kept * x[4])

    return f, block_diag(integrators(2, dt, density)[1], turn_std**2 * (1 - kept**2))


def merged(shares, gaussians):
    mean = sum(share * x for share, (x, _) in zip(shares, gaussians, strict=True))
    spreads = (P + np.outer(x - mean, x - mean) for x, P in gaussians)
    return mean, sum(share * spread for share, spread in zip(shares, spreads, strict=True))


def extended_predict(x, P, f, Q):
    F = jacobian(f, x)
    return f(x), F @ P @ F.T + Q


def innovation(x, P, h, z, R, angle):
    H = jacobian(h, x)
    return minus(z, h(x), angle), H @ P @ H.T + R, P @ H.T


def corrected(x, P, y, S, cross):
    K = cross @ np.linalg.inv(S)
    return x + K @ y, P - K @ S @ K.T


def extended_update(x, P, h, z, R, angle):
    return corrected(x, P, *innovation(x, P, h, z, R, angle))


def sigma_points(x, P):
    """Van der Merwe's, with alpha = 1, beta = 2, kappa = 3 - n; and their weights for mean and covariance."""
    n, root = len(x), np.linalg.cholesky(3 * P).T
    weights = np.r_[(3 - n) / 3, np.full(2 * n, 1 / 6)]
    return np.vstack([x, x + root, x - root]), weights, weights + 2 * np.eye(2 * n + 1)[0]


def unscented_predict(x, P, f, Q):
    points, for_mean, for_covariance = sigma_points(x, P)
    moved = np.array([f(point) for point in points])
    mean = for_mean @ moved
    return mean, (moved - mean).T * for_covariance @ (moved - mean) + Q


def unscented_update(x, P, h, z, R, angle):
    points, for_mean, for_covariance = sigma_points(x, P)
    seen = np.array([h(point) for point in points])
    mean = seen[0] + for_mean @ minus(seen, seen[0], angle)
    spread = minus(seen, mean, angle)
    S, cross = spread.T * for_covariance @ spread + R, (points - x).T * for_covariance @ spread
    return corrected(x, P, minus(z, mean, angle), S, cross)


def imm_predict(probabilities, gaussians, transition, models, widen):
    """`widen(mode, x, P)` gives a Gaussian over position and velocity that mode's further states."""
    ahead, predicted = probabilities @ transition, []
    for mode, model in enumerate(models):
        sources = [
            (x, P) if n == mode else widen(mode, x[:4], P[:4, :4]) for n, (x, P) in enumerate(gaussians)
        ]
        mixed = merged(probabilities * transition[:, mode] / ahead[mode], sources)
        predicted.append(extended_predict(*mixed, *model))
    return ahead, predicted


def imm_update(probabilities, gaussians, h, z, R, weight):
    fits = [innovation(x, P, h, z, R, False) for x, P in gaussians]
    seen = probabilities * [multivariate_normal.pdf(y, cov=S) for y, S, _ in fits]
    seen, unseen = weight * seen / seen.sum(), (1 - weight) * probabilities
    return seen + unseen, [
        merged(np.array([a, b]) / (a + b), [corrected(*before, *fit), before])
        for a, b, before, fit in zip(seen, unseen, gaussians, fits, strict=True)
    ]
