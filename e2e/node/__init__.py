"""A one-node cluster in namespaces of its own, with no container engine, no registry and no route out.

`parts` fetches what it is made of, `sandbox.sh` contains it, `build.sh` makes images, and `start.sh` runs it.
"""
