# windvane's own operators: `docker build -t windvane .`, then `docker run windvane calico --help`.
# For a smaller image, name only the operator that you run: --build-arg EXTRAS=calico
# For one that starts under its upstream's Deployment as it is, name a target: --target vpc-resources
FROM python:3.13-slim AS source
WORKDIR /source
COPY pyproject.toml requirements-dev.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/windvane
# The constraints hold each dependency at the version that the tests ran with.
ENV PATH=/opt/windvane/bin:$PATH PIP_CONSTRAINT=/source/requirements-dev.txt PIP_NO_CACHE_DIR=1

FROM python:3.13-slim AS base
ENV PATH=/opt/windvane/bin:$PATH
USER 65532:65532

FROM source AS build-vpc-resources
RUN pip install ".[uvloop,vpc-resources]" \
    && printf '#!/bin/sh\nexec /opt/windvane/bin/windvane run vpc-resources "$@"\n' >/program && chmod 755 /program

FROM base AS vpc-resources
COPY --from=build-vpc-resources /opt/windvane /opt/windvane
COPY --from=build-vpc-resources /program /controller
ENTRYPOINT ["/controller"]

FROM source AS build-cloud-credentials
RUN pip install ".[uvloop,cloud-credentials]" \
    && printf '#!/bin/sh\nexec /opt/windvane/bin/windvane run cloud-credentials "$@"\n' >/program && chmod 755 /program

FROM base AS cloud-credentials
COPY --from=build-cloud-credentials /opt/windvane /opt/windvane
COPY --from=build-cloud-credentials /program /usr/bin/cloud-credential-operator
ENTRYPOINT ["/usr/bin/cloud-credential-operator"]

FROM source AS build-cluster-proxy
RUN pip install ".[uvloop,cluster-proxy]" \
    && printf '#!/bin/sh\nexec /opt/windvane/bin/windvane run cluster-proxy "$@"\n' >/program && chmod 755 /program

FROM base AS cluster-proxy
COPY --from=build-cluster-proxy /opt/windvane /opt/windvane
COPY --from=build-cluster-proxy /program /manager
ENTRYPOINT ["/manager"]

FROM source AS build-multicluster
RUN pip install ".[uvloop,multicluster]" \
    && printf '#!/bin/sh\nexec /opt/windvane/bin/windvane run multicluster "$@"\n' >/program && chmod 755 /program

FROM base AS multicluster
COPY --from=build-multicluster /opt/windvane /opt/windvane
COPY --from=build-multicluster /program /antrea-mc-controller
# Antrea's Deployment mounts no volume for the certificate. Group 0 is for a cluster that assigns the user.
USER 0
RUN install -d -o 65532 -g 0 -m 770 /var/run/antrea/multicluster-controller-self-signed
USER 65532:65532
ENTRYPOINT ["/antrea-mc-controller"]

FROM source AS build
ARG EXTRAS=calico,multicluster,vpc-resources,cloud-credentials,cluster-proxy
RUN pip install ".[uvloop,${EXTRAS}]"

# For Calico's own Deployment of kube-controllers, with only the image changed: --target calico
FROM python:3.13-slim AS calico
COPY --from=build /opt/windvane /opt/windvane
COPY src/windvane/operators/calico/entrypoint.py /usr/bin/calico
RUN chmod 755 /usr/bin/calico && ln -s calico /usr/bin/check-status && mkdir -m 777 /status
ENV PATH=/opt/windvane/bin:$PATH
USER 65532:65532
ENTRYPOINT ["/usr/bin/calico"]

# The default target, so it stays last.
FROM base
COPY --from=build /opt/windvane /opt/windvane
ENTRYPOINT ["windvane", "run"]
