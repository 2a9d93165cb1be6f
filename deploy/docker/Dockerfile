# From the repository root:
#   docker build -f deploy/docker/Dockerfile --target client -t corneafed-client .
#   docker build -f deploy/docker/Dockerfile --target server -t corneafed-server .

FROM python:3.11-slim AS build
RUN python -m venv /opt/corneafed
ENV PATH=/opt/corneafed/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt .
# The CPU builds, without gigabytes of CUDA libraries.
RUN pip install --constraint constraints.txt --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . .
RUN pip install --constraint constraints.txt .

FROM python:3.11-slim AS base
RUN useradd --uid 10001 --create-home --home-dir /data corneafed \
    && install -d -o corneafed /mail
COPY --from=build /opt/corneafed /opt/corneafed
ENV PATH=/opt/corneafed/bin:$PATH CORNEAFED_STATE=/data/state PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
VOLUME /data
ENTRYPOINT ["corneafed"]

FROM base AS server
EXPOSE 8443
CMD ["server", "start", "--listen", "0.0.0.0:8443"]

# Mount the site file and its exports read-only at /site.
FROM base AS client
CMD ["client", "start", "/site/site.yaml"]
