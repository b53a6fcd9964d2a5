"""Field offsets and enum values of ovxlib, one generated file per version."""
