"""Quality control: telling tissue from glass, artefacts, controls and repeated sections."""
