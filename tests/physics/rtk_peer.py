"""RTK's Joseph projector, set up for one of our helices."""

import itk
import numpy as np
from itk import RTK


def rtk_projector(volume, helix, views):
    """A function that gives (views, rows, channels) for a volume on an axial grid."""
    # RTK turns about its y axis. Its (x, y, z) is the scanner's (x, -z, y).
    affine = volume.index_to_lps
    steps = affine[0, 1], affine[2, 2], affine[1, 0]
    values = volume.values.transpose(0, 2, 1)[:, :: -int(np.sign(steps[1]))]
    image = itk.image_from_array(np.ascontiguousarray(values))
    top = max(affine[2, 3], affine[2, 3] + steps[1] * (values.shape[1] - 1))
    image.SetSpacing(np.abs(steps).tolist())
    image.SetOrigin([affine[0, 3] - helix.axis_x_mm, -top, affine[1, 3] - helix.axis_y_mm])

    geometry = RTK.ThreeDCircularProjectionGeometry.New()
    geometry.SetRadiusCylindricalDetector(helix.detector_mm)
    for angle, z, radius in helix.geometry().centres[views].tolist():
        geometry.AddProjection(radius, helix.detector_mm, -np.degrees(angle), 0, -z, 0, 0, 0, -z)
    arc = 2 * np.arcsin(helix.field_of_view_mm / 2 / helix.source_mm) * helix.detector_mm
    element = arc / helix.channels, helix.row_mm * helix.detector_mm / helix.source_mm

    def run():
        blank = itk.image_from_array(np.zeros((len(views), helix.rows, helix.channels), np.float32))
        blank.SetSpacing([*element, 1])
        blank.SetOrigin(
            [-element[0] * (helix.channels - 1) / 2, -element[1] * (helix.rows - 1) / 2, 0]
        )
        projector = RTK.JosephForwardProjectionImageFilter[type(image), type(image)].New()
        projector.SetInput(0, blank)
        projector.SetInput(1, image)
        projector.SetGeometry(geometry)
        projector.Update()
        return itk.array_from_image(projector.GetOutput())

    return run
