"""A procedural torso: a chest that turns into an abdomen, drawn from ellipses."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from spectralzoo.simulation.anatomy import Anatomy, Image, Mask, grown

CHEST_ENDS = 0.45


class Torso:
    """One simulated patient. Lengths are in mm from the body's centre: x to the left, y back."""

    def __init__(self, seed: int, *, enhanced: bool) -> None:
        self.seed, self.enhanced = seed, enhanced
        uniform = np.random.default_rng(seed).uniform
        self.half_width, self.half_depth = uniform(122, 158), uniform(84, 112)
        self.fat_mm, self.wall_mm = uniform(5, 28), uniform(16, 24)
        self.fat_hu, self.muscle_hu = uniform(-115, -95), uniform(42, 60)
        self.lung_hu = uniform(-900, -760)
        self.marrow_hu, self.cortex_hu = uniform(90, 260), uniform(500, 1100)
        self.vertebra_mm, self.aorta_mm = uniform(16, 23), uniform(9, 15)
        self.aorta_angle = uniform(0.2, 1.1)
        self.blood_hu = 45 + enhanced * uniform(80, 400)
        self.liver_hu = uniform(50, 64) + enhanced * uniform(15, 70)
        self.spleen_hu = 48 + enhanced * uniform(45, 100)
        self.kidney_hu = 35 + enhanced * uniform(90, 190)

    def draw(self, level: float, size: int, pixel_mm: float) -> tuple[Image, Mask]:
        """Noise-free HU at 120 kVp and the skeleton, from level 0 (neck) to 1 (waist)."""
        canvas = _Canvas(size, pixel_mm)
        # The same stream at every level keeps small structures continuous from slice to slice.
        rng = np.random.default_rng([self.seed, 1])
        width, depth = self.half_width, self.half_depth
        canvas.ellipse(0, depth + self.fat_mm + 22, 190, 9, 120)
        canvas.ellipse(0, depth + self.fat_mm + 21, 187, 7, -930)
        canvas.ellipse(0, 0, width + self.fat_mm + 1.5, depth + self.fat_mm + 1.5, 30)
        canvas.ellipse(0, 0, width + self.fat_mm, depth + self.fat_mm, self.fat_hu)
        canvas.ellipse(0, 0, width, depth, self.muscle_hu)
        inner = (width - self.wall_mm, depth - self.wall_mm)
        canvas.ellipse(0, -3, *inner, self.fat_hu)
        if level < CHEST_ENDS:
            self._chest(canvas, rng, level / CHEST_ENDS, *inner)
        else:
            self._abdomen(canvas, rng, (level - CHEST_ENDS) / (1 - CHEST_ENDS), *inner)
        self._spine_and_ribs(canvas, level)
        texture = ndimage.gaussian_filter(rng.normal(size=(size, size)), 1.2 / pixel_mm)
        hu = canvas.hu + texture / texture.std() * np.where(
            canvas.skeleton, 20, 3 * (canvas.hu > -950)
        )
        return ndimage.gaussian_filter(hu, 0.45 / pixel_mm).astype(np.float32), canvas.skeleton

    def anatomy(self, level: float, size: int = 400, pixel_mm: float = 1.0) -> Anatomy:
        """One labelled slice."""
        hu, skeleton = self.draw(level, size, pixel_mm)
        return Anatomy.from_arrays(
            hu,
            grown(skeleton, 1.5, pixel_mm),
            np.ones_like(skeleton),
            pixel_mm=pixel_mm,
            enhanced=self.enhanced,
            patient=f"torso {self.seed}",
        )

    def _chest(
        self, canvas: _Canvas, rng: np.random.Generator, level: float, width: float, depth: float
    ) -> None:
        for side in (-1, 1):
            canvas.ellipse(side * 0.54 * width, -3, 0.43 * width, 0.82 * depth, self.lung_hu)
            for x, y, radius, turn in rng.uniform(
                (-0.25, -0.55, 0.8, 0), (0.25, 0.55, 3, 6), (22, 4)
            ):
                x_mm = (side * 0.54 + x) * width + 5 * np.sin(turn + 6 * level)
                canvas.ellipse(x_mm, y * depth, 1.6 * radius, radius, self.blood_hu, angle=turn)
        heart = (0.14 + 0.24 * level) * width
        canvas.ellipse(
            10 * level, -0.35 * depth, heart + 5, 0.8 * heart + 5, self.fat_hu, angle=-0.5
        )
        canvas.ellipse(10 * level, -0.35 * depth, heart, 0.8 * heart, self.muscle_hu, angle=-0.5)
        for side in (-1, 1):
            x_mm = 10 * level + side * 0.42 * heart
            canvas.ellipse(x_mm, -0.35 * depth, 0.36 * heart, 0.55 * heart, self.blood_hu)
        self._bone(canvas, 0, -depth - self.wall_mm / 2, 15, 5.5)

    def _abdomen(
        self, canvas: _Canvas, rng: np.random.Generator, level: float, width: float, depth: float
    ) -> None:
        loops = rng.uniform((-0.3, -0.7, 7, 0), (0.6, -0.05, 15, 1), (12, 4))
        for x, y, radius, filling in loops:
            x_mm = x * width + 8 * np.sin(20 * filling + 8 * level)
            canvas.ellipse(x_mm, y * depth, 1.3 * radius, radius, 0.5 * self.spleen_hu + 15)
            content_hu = -980 if filling < 0.3 else 20
            canvas.ellipse(x_mm, y * depth, 1.3 * radius - 3, radius - 3, content_hu)
        scale = 1 - 0.65 * level
        liver_x, liver_y = (-0.94 + 0.47 * scale) * width, -0.12 * depth
        canvas.ellipse(liver_x, liver_y, 0.47 * scale * width, 0.7 * scale * depth, self.liver_hu)
        for x, y, radius in rng.uniform((-0.25, -0.4, 1.5), (0.25, 0.4, 4.5), (7, 3)):
            x_mm, y_mm = liver_x + x * scale * width, liver_y + y * scale * depth
            canvas.ellipse(x_mm, y_mm, radius, radius, 0.4 * self.blood_hu + 0.6 * self.liver_hu)
        canvas.ellipse(
            0.72 * width, 0.25 * depth, 20 * scale, 38 * scale, self.spleen_hu, angle=0.5
        )
        kidney = np.sqrt(max(1 - ((level - 0.68) / 0.42) ** 2, 0))
        for side in (-1, 1) if kidney > 0.1 else ():
            x_mm, y_mm = side * 0.47 * width, 0.45 * depth
            canvas.ellipse(x_mm, y_mm, 23 * kidney, 27 * kidney, self.kidney_hu)
            canvas.ellipse(x_mm, y_mm, 16 * kidney, 20 * kidney, 0.6 * self.kidney_hu + 12)
            canvas.ellipse(x_mm - side * 9, y_mm - 6, 10 * kidney, 8 * kidney, self.fat_hu)

    def _spine_and_ribs(self, canvas: _Canvas, level: float) -> None:
        radius = self.vertebra_mm * (0.85 + 0.25 * level)
        spine_y = self.half_depth - 36 - radius
        for side in (-1, 1):
            canvas.ellipse(side * 24, self.half_depth - 23, 25, 19, self.muscle_hu)
        reach = radius + self.aorta_mm + 1
        aorta = (reach * np.sin(self.aorta_angle), spine_y - reach * np.cos(self.aorta_angle))
        canvas.ellipse(*aorta, self.aorta_mm, self.aorta_mm, self.blood_hu)
        self._bone(canvas, 0, spine_y + radius + 21, 4, 11)
        self._bone(canvas, 0, spine_y + radius + 11, 29, 4.5)
        self._bone(canvas, 0, spine_y + radius + 6, 14, 12)
        self._bone(canvas, 0, spine_y, radius, 0.88 * radius)
        canvas.ellipse(0, spine_y + radius + 5, 9, 7.5, 25)
        rib_width, rib_depth = (
            self.half_width - self.wall_mm / 2,
            self.half_depth - self.wall_mm / 2,
        )
        for turn in np.arange(0.45, 2.7 - 1.7 * level, 0.42) + 0.42 * (9 * level % 1):
            for side in (-1, 1):
                x_mm, y_mm = side * rib_width * np.sin(turn), rib_depth * np.cos(turn)
                self._bone(canvas, x_mm, y_mm, 10, 4.2, angle=-side * turn)

    def _bone(
        self, canvas: _Canvas, x: float, y: float, wide: float, tall: float, angle: float = 0.0
    ) -> None:
        canvas.ellipse(x, y, wide, tall, self.cortex_hu, angle=angle, bone=True)
        canvas.ellipse(x, y, wide - 1.3, tall - 1.3, self.marrow_hu, angle=angle, bone=True)


class _Canvas:
    """A slice of air on which ellipses are painted with partial volume at their edges."""

    def __init__(self, size: int, pixel_mm: float) -> None:
        self.hu = np.full((size, size), -1000.0, dtype=np.float32)
        self.skeleton = np.zeros((size, size), dtype=bool)
        self.pixel_mm = pixel_mm
        self.position_mm = (np.arange(size, dtype=np.float32) - (size - 1) / 2) * pixel_mm

    def ellipse(
        self,
        x: float,
        y: float,
        wide: float,
        tall: float,
        hu: float,
        *,
        angle: float = 0.0,
        bone: bool = False,
    ) -> None:
        reach = max(wide, tall) + 2 * self.pixel_mm
        rows = slice(*np.searchsorted(self.position_mm, [y - reach, y + reach]))
        columns = slice(*np.searchsorted(self.position_mm, [x - reach, x + reach]))
        down, across = self.position_mm[rows, None] - y, self.position_mm[None, columns] - x
        u = (np.cos(angle) * across + np.sin(angle) * down) / wide
        v = (np.cos(angle) * down - np.sin(angle) * across) / tall
        radius = np.sqrt(u**2 + v**2) + 1e-6
        slope = np.sqrt((u / wide) ** 2 + (v / tall) ** 2) / radius + 1e-6
        cover = np.clip(0.5 + (1 - radius) / slope / self.pixel_mm, 0, 1)
        self.hu[rows, columns] += cover * (hu - self.hu[rows, columns])
        self.skeleton[rows, columns][cover > 0.5] = bone


def procedural_anatomy(count: int, first_seed: int) -> list[Anatomy]:
    """One slice each of ``count`` simulated patients, two in three of them enhanced."""
    return [
        Torso(seed, enhanced=seed % 3 > 0).anatomy(np.random.default_rng([seed, 2]).uniform())
        for seed in range(first_seed, first_seed + count)
    ]


def simulate_torso_scan(
    slices: int, size: int = 512, pixel_mm: float = 0.8, seed: int = 0
) -> NDArray[np.float32]:
    """An enhanced routine scan at 120 kVp, in HU, (slices, size, size), from neck to waist."""
    torso, rng = Torso(seed, enhanced=True), np.random.default_rng([seed, 3])
    scan = np.empty((slices, size, size), dtype=np.float32)
    for index in range(slices):
        noise = ndimage.gaussian_filter(rng.standard_normal((size, size), dtype=np.float32), 0.6)
        hu, _ = torso.draw((index + 0.5) / slices, size, pixel_mm)
        scan[index] = hu + noise * (10 / noise.std())
    return scan
