# windvane's own operators: `docker build -t windvane .`, then `docker run windvane calico --help`.
# For a smaller image, name only the operator that you run: --build-arg EXTRAS=calico
FROM python:3.13-slim AS build
ARG EXTRAS=calico,multicluster,vpc-resources,cloud-credentials,cluster-proxy
WORKDIR /source
COPY pyproject.toml requirements-dev.txt README.md LICENSE ./
COPY src src
# The constraints hold each dependency at the version that the tests ran with.
RUN python -m venv /opt/windvane \
    && /opt/windvane/bin/pip install --no-cache-dir --constraint requirements-dev.txt ".[uvloop,${EXTRAS}]"

# For Calico's own Deployment of kube-controllers, with only the image changed: --target calico
FROM python:3.13-slim AS calico
COPY --from=build /opt/windvane /opt/windvane
COPY src/windvane/operators/calico/entrypoint.py /usr/bin/calico
RUN chmod 755 /usr/bin/calico && ln -s calico /usr/bin/check-status && mkdir -m 777 /status
ENV PATH=/opt/windvane/bin:$PATH
USER 65532:65532
ENTRYPOINT ["/usr/bin/calico"]

FROM python:3.13-slim
COPY --from=build /opt/windvane /opt/windvane
ENV PATH=/opt/windvane/bin:$PATH
USER 65532:65532
ENTRYPOINT ["windvane", "run"]
