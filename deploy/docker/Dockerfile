# From the repository root:
#   docker build -f deploy/docker/Dockerfile --target client -t corneafed-client .
#   docker build -f deploy/docker/Dockerfile --target server -t corneafed-server .

# Any image with `useradd` and Python 3.11 to 3.14 will do, such as one from a hospital's mirror.
ARG BASE=docker.io/library/python:3.11-slim

FROM $BASE AS base
RUN useradd --uid 10001 --create-home --home-dir /data corneafed \
    && install -d -o corneafed /mail \
    && python3 -m venv /opt/corneafed
ENV PATH=/opt/corneafed/bin:$PATH CORNEAFED_STATE=/data/state PYTHONUNBUFFERED=1
WORKDIR /source
COPY constraints.txt .
# The CPU builds, without gigabytes of CUDA libraries. For a GPU, name another index.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir -c constraints.txt --no-deps --index-url "$TORCH_INDEX" torch torchvision
COPY . .
RUN pip install --no-cache-dir -c constraints.txt .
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
