"""One scenario in each `test_NAME.py`, which lists the images that it needs in `IMAGES`."""
