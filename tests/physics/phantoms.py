"""Balls and cylinders, as voxels and in closed form. Nothing here calls the code under test."""

import numpy as np


def rays(helix, views, shifts=(0, 0, 0)):
    """Sources (views, 1, 1, 3) and unit directions (views, rows, channels, 3), in the patient."""
    views = np.asarray(views)[:, None, None]
    angle = helix.first_angle + helix.rotation * 2 * np.pi * views / helix.views_per_turn
    sign = 1 if helix.table_direction == "out" else -1
    feed = sign * helix.pitch * helix.rows * helix.row_mm / helix.views_per_turn
    z = helix.first_z_mm + feed * views

    def place(angle, z, radius):
        x, y = helix.axis_x_mm - radius * np.sin(angle), helix.axis_y_mm + radius * np.cos(angle)
        return np.stack([x, y, z], axis=-1)

    half_fan = np.arcsin(helix.field_of_view_mm / 2 / helix.source_mm)
    channel = np.arange(helix.channels) + 0.5 - helix.channel_offset
    turn = angle + half_fan * (2 * channel / helix.channels - 1)
    rise = (helix.rows / 2 - 0.5 - np.arange(helix.rows)[:, None]) * helix.row_mm / helix.source_mm
    outwards = np.stack(np.broadcast_arrays(np.sin(turn), -np.cos(turn), rise), axis=-1)
    elements = place(angle, z, helix.source_mm) + helix.detector_mm * outwards
    d_angle, d_z, d_radius = np.reshape(shifts, (-1, 3)).T[..., None, None]
    sources = place(angle + d_angle, z + d_z, helix.source_mm + d_radius)
    directions = elements - sources
    return sources, directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def ball_chords(sources, directions, centre, radius):
    miss = np.linalg.norm(np.cross(np.asarray(centre) - sources, directions), axis=-1)
    return 2 * np.sqrt(np.maximum(radius**2 - miss**2, 0))


def cylinder_chords(sources, directions, centre, radius):
    """Through an endless cylinder along z."""
    flat = np.linalg.norm(directions[..., :2], axis=-1)
    level = directions * [1, 1, 0] / flat[..., None]
    return ball_chords(sources * [1, 1, 0], level, np.multiply(centre, [1, 1, 0]), radius) / flat


def grid_about(centre, shape, steps):
    """The affine of a grid with these step vectors (columns) and its middle at `centre`."""
    affine = np.eye(4)
    affine[:3, :3] = steps
    affine[:3, 3] = centre - affine[:3, :3] @ (np.array(shape) - 1) / 2
    return affine


def distances(shape, affine, centre, axes=(1, 1, 1)):
    """Each voxel's distance from `centre`, counting only some of the patient's axes."""
    points = np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]
    return np.linalg.norm((points - centre) * axes, axis=-1)


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))
