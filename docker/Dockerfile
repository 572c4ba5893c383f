# From the repository's root: docker build -f docker/Dockerfile -t benchseal .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/benchseal && /opt/benchseal/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
# git records the commit, ssh-keygen signs seals, and tini reaps what a killed flow run leaves.
# Git would refuse a mounted repository, which is never this user's. Its commands run here anyway.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*' \
    && useradd --create-home --uid 10001 benchseal \
    && install -d -o benchseal /campaigns /home/benchseal/.prefect /home/benchseal/.cache
COPY --from=build /opt/benchseal /opt/benchseal
ENV PATH=/opt/benchseal/bin:$PATH DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 10001
WORKDIR /campaigns
ENTRYPOINT ["tini", "--"]
CMD ["benchseal", "--help"]
