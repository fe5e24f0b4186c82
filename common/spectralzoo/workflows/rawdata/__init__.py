"""The jobs of the raw-data bundle."""

SIMULATED = (
    "Raw data simulated from an image holds nothing that the image lacks: "
    "a gain on it says nothing about measured data."
)
