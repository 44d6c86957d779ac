FROM python:3.13-slim-trixie AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src

# The build tools get an environment of their own, which the image leaves behind.
COPY k8s/image/requirements.txt k8s/image/build-requirements.txt ./
RUN python -m venv /opt/tools \
 && /opt/tools/bin/pip install --require-hashes --only-binary :all: -r build-requirements.txt \
 && python -m venv --without-pip /opt/ctxbudget \
 && /opt/tools/bin/pip --python /opt/ctxbudget install \
      --require-hashes --only-binary :all: -r requirements.txt

COPY pyproject.toml README.md LICENSE* NOTICE* ./
COPY service/ctxbudget service/ctxbudget
COPY clients/python/pyproject.toml clients/python/README.md clients/python/
COPY clients/python/src clients/python/src
RUN /opt/tools/bin/pip wheel --no-index --no-deps --no-build-isolation --wheel-dir dist \
      . ./clients/python \
 && /opt/tools/bin/pip --python /opt/ctxbudget install --no-index --no-deps dist/*.whl \
 && /opt/tools/bin/pip --python /opt/ctxbudget check

FROM python:3.13-slim-trixie
COPY --from=build /opt/ctxbudget /opt/ctxbudget
ENV PATH=/opt/ctxbudget/bin:$PATH \
    CTXBUDGET_LISTEN=0.0.0.0:50051 \
    CTXBUDGET_METRICS_LISTEN=0.0.0.0:9464
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 65532:65532
EXPOSE 50051 9464
# For the proxy, make the entry point ctxbudget-proxy.
ENTRYPOINT ["ctxbudget"]
CMD ["serve"]
