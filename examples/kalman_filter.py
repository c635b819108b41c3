"""Tracks a moving object with a Kalman filter whose steps all run at once, as a scan.

python examples/kalman_filter.py [DEVICE]

The method is Särkkä and García-Fernández's. A stretch of time is five arrays (A, b, C, e, J). Given the state x before
it, the state after it has mean A @ x + b and covariance C. What was measured during it says that x is likely in
proportion to exp(e @ x - x @ J @ x / 2). Two stretches make another, so the filter is a scan.
"""

import sys

import numpy as np

import pydpl as dpl

MOTION, MOTION_NOISE = np.array([[1.0, 0.1], [0.0, 1.0]]), np.diag([1e-4, 1e-2])  # Of a position and a speed.
SENSOR, SENSOR_NOISE = np.array([1.0, 0.0]), 0.25


def one_step(measured):
    weight = SENSOR / (SENSOR @ MOTION_NOISE @ SENSOR + SENSOR_NOISE)
    gain, seen = MOTION_NOISE @ weight, MOTION.T @ weight
    kept = np.eye(2) - np.outer(gain, SENSOR)
    return kept @ MOTION, gain * measured, kept @ MOTION_NOISE, seen * measured, np.outer(seen, SENSOR @ MOTION)


def one_after_another(first, second):
    (a1, b1, c1, e1, j1), (a2, b2, c2, e2, j2) = first, second
    blend = np.linalg.inv(np.eye(len(b1)) + c1 @ j2)
    on, back = a2 @ blend, (blend @ a1).T
    return on @ a1, on @ (b1 + c1 @ e2) + b2, on @ c1 @ a2.T + c2, back @ (e2 - j2 @ b1) + e1, back @ j2 @ a1 + j1


def filtered(policy, measurements):
    """Return the mean of the state after each measurement, for an object that starts at rest at 0."""
    return dpl.transform_inclusive_scan(policy, measurements, one_step, one_after_another)[1]


def step_by_step(measurements):
    means, mean, covariance = np.empty((len(measurements), 2)), np.zeros(2), np.zeros((2, 2))
    for t, measured in enumerate(measurements):
        mean, covariance = MOTION @ mean, MOTION @ covariance @ MOTION.T + MOTION_NOISE
        gain = covariance @ SENSOR / (SENSOR @ covariance @ SENSOR + SENSOR_NOISE)
        means[t] = mean = mean + gain * (measured - SENSOR @ mean)
        covariance = covariance - np.outer(gain, SENSOR @ covariance)
    return means


def main(device=None):
    policy, rng = dpl.device_policy(device), np.random.default_rng(0)
    positions = np.cumsum(0.1 * np.cumsum(rng.normal(0, 0.1, 20_000)))
    measurements = positions + rng.normal(0, 0.5, len(positions))

    means = np.asarray(filtered(policy, measurements))

    if not np.allclose(means, step_by_step(measurements)):
        raise SystemExit("The means differ from a loop's.")
    error = np.std(means[:, 0] - positions)
    print(f"Filtering cuts the error from 0.50 to {error:.2f} on {policy.device.id}: a loop agrees.")


if __name__ == "__main__":
    main(*sys.argv[1:])
